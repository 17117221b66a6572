import { counted, formatCount, formatDuration } from '../../shared/base/wording.js';
import { canRedraw, clearStatusLine, drawStatusLine, tell } from '../terminal.js';

export interface RowProgress {
  readonly rowsRead: number;
  readonly estimatedRows: number;
  readonly rowsLoaded?: number;
  readonly waitingLanes?: number;
}

const REDRAW_MS = 200;
/** In a log, lines come at twice the last interval, between these bounds. */
const LOG_MS = { first: 5000, most: 60_000 };
/** Long enough to span several of the reports that lanes on Lambda make. */
const RATE_WINDOW_MS = 30_000;

/** Shows how far a run has come: on one line of a terminal, or in a plain line now and then. */
export class ProgressLine {
  private progress?: RowProgress;
  private samples: { readonly atMs: number; readonly rowsRead: number }[] = [];
  private timer?: NodeJS.Timeout;

  update(progress: RowProgress): void {
    this.progress = progress;
    if (this.timer) return;
    this.samples = [{ atMs: performance.now(), rowsRead: progress.rowsRead }];
    this.showAfter(canRedraw ? REDRAW_MS : LOG_MS.first);
  }

  end(): void {
    clearTimeout(this.timer);
    clearStatusLine();
  }

  private showAfter(delayMs: number): void {
    this.timer = setTimeout(() => {
      (canRedraw ? drawStatusLine : tell)(describeProgress(this.progress!, this.measureRate()));
      this.showAfter(canRedraw ? delayMs : Math.min(LOG_MS.most, delayMs * 2));
    }, delayMs);
  }

  private measureRate(): number {
    const now = { atMs: performance.now(), rowsRead: this.progress!.rowsRead };
    while (this.samples.length > 1 && now.atMs - this.samples[1]!.atMs > RATE_WINDOW_MS) this.samples.shift();
    const then = this.samples[0]!;
    this.samples.push(now);
    return ((now.rowsRead - then.rowsRead) * 1000) / (now.atMs - then.atMs);
  }
}

export function describeProgress(progress: RowProgress, rowsPerSecond = 0): string {
  const { rowsRead, estimatedRows, rowsLoaded, waitingLanes } = progress;
  if (rowsLoaded !== undefined) return `${counted(rowsRead, 'row')} read, ${formatCount(rowsLoaded)} loaded`;
  // The total is the server's estimate, so a run may pass it.
  const rowsLeft = estimatedRows - rowsRead;
  const percent = Math.floor((100 * rowsRead) / estimatedRows);
  const parts = [
    rowsLeft > 0
      ? `${formatCount(rowsRead)} of about ${counted(estimatedRows, 'row')} (${percent}%)`
      : counted(rowsRead, 'row'),
  ];
  if (rowsPerSecond > 0) {
    parts.push(`${formatCount(rowsPerSecond)} rows/s`);
    if (rowsLeft > 0) parts.push(`${formatDuration((1000 * rowsLeft) / rowsPerSecond)} left`);
  }
  if (waitingLanes) parts.push(`${counted(waitingLanes, 'lane')} waiting for a connection`);
  return parts.join(', ');
}
