import type { VNode } from 'preact';
import { groupBy } from '../../shared/base/collections.js';
import { counted } from '../../shared/base/wording.js';
import type { TrendPoint } from '../../shared/operations/overview/jobs.js';
import { toneOf } from './status.js';
import { NONE } from './values.js';

const [WIDTH, HEIGHT, PITCH] = [84, 20, 7];

/** The rows of a job's last runs, with the newest at the right. A run that has not succeeded is at full height. */
export function Trend({ points }: { points: readonly TrendPoint[] }): VNode {
  if (points.length === 0) return NONE;
  const most = Math.max(1, ...points.map(({ written }) => written));
  const bars = points.map(({ status, written }, place) => {
    const height = status === 'succeeded' ? 2 + ((HEIGHT - 2) * written) / most : HEIGHT;
    return { status, path: `M${WIDTH - PITCH * (points.length - place)} ${HEIGHT}h5v${-height}h-5z` };
  });
  const byStatus = groupBy(bars, ({ status }) => status);
  return (
    <svg class="trend" width={WIDTH} height={HEIGHT} role="img">
      <title>{`Last ${counted(points.length, 'run')}: ${byStatus.get('failed')?.length ?? 0} failed`}</title>
      {[...byStatus].map(([status, same]) => (
        <path class={toneOf(status)} d={same.map(({ path }) => path).join('')} />
      ))}
    </svg>
  );
}
