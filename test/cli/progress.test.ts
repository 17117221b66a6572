import { afterEach, expect, it, vi } from 'vitest';
import { ProgressLine } from '../../cli/views/progress.js';
import { commandLine } from '../../shared/base/wording.js';

const told = vi.hoisted((): string[] => []);
vi.mock('../../cli/terminal.js', () => ({
  canRedraw: false,
  tell: (line: string) => told.push(line),
  clearStatusLine() {},
}));
afterEach(() => void vi.useRealTimers());

it('logs rows, rate and time left ever more rarely, and drops an estimate that is passed', () => {
  vi.useFakeTimers();
  const line = new ProgressLine();
  for (let seconds = 0; seconds <= 80; seconds++) {
    line.update({ rowsRead: seconds * 1000, estimatedRows: 70_000 });
    vi.advanceTimersByTime(seconds === 0 ? 999 : 1000);
  }
  line.end();
  vi.advanceTimersByTime(600_000);

  expect(told).toEqual([
    '5,000 of about 70,000 rows (7%), 1,000 rows/s, 1 min 5 s left',
    '15,000 of about 70,000 rows (21%), 1,000 rows/s, 55 s left',
    '35,000 of about 70,000 rows (50%), 1,000 rows/s, 35 s left',
    '75,000 rows, 1,000 rows/s',
  ]);
});

it('quotes the words of a suggested command for the shell', () => {
  expect(commandLine(['plan', "it's $(here).json", '--var', 'day=2024-01-01'])).toBe(
    `sailfan plan 'it'\\''s $(here).json' --var day=2024-01-01`,
  );
});
