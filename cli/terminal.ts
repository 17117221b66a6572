const { stdout, stderr } = process;

const CLEAR_LINE = '\r\x1b[K';

/** Controls but the tab, and marks that reorder or break a line. With them a value could forge output. */
const UNPRINTABLE = /(?!\t)[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

let hasStatusLine = false;
let outputFault: Error | undefined;

// A reader that has seen enough, as `head` has, closes its pipe. The command's work goes on regardless.
stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') outputFault = error;
});
stderr.on('error', () => {});

/** Whether standard error can hold a line that is rewritten in place. */
export const canRedraw = stderr.isTTY === true && process.env.TERM !== 'dumb';

export function escapeControls(text: string): string {
  return text.replace(UNPRINTABLE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function writeLines(stream: NodeJS.WriteStream, lines: readonly string[]): void {
  clearStatusLine();
  stream.write(lines.flatMap((line) => line.split('\n').map((part) => `${escapeControls(part)}\n`)).join(''));
}

/** A command's result, on standard output. */
export function print(lines: readonly string[]): void {
  writeLines(stdout, lines);
}

export function printJson(value: unknown): void {
  // The escapes that `print` adds are JSON's own, so the value is unchanged.
  print([JSON.stringify(value, null, 2)]);
}

/** Progress, notices and errors, on standard error. */
export function tell(...lines: string[]): void {
  writeLines(stderr, lines);
}

export function drawStatusLine(text: string): void {
  // A line that wraps could not be taken back.
  stderr.write(CLEAR_LINE + escapeControls(text).slice(0, (stderr.columns || 80) - 1));
  hasStatusLine = true;
}

export function clearStatusLine(): void {
  if (hasStatusLine) stderr.write(CLEAR_LINE);
  hasStatusLine = false;
}

/** Ends the process once its output is written, whatever sockets or timers are left. */
export async function exit(status: number): Promise<never> {
  const flush = (stream: NodeJS.WriteStream) => new Promise((resolve) => stream.write('', resolve));
  await flush(stdout);
  await new Promise((resolve) => setImmediate(resolve));
  if (outputFault) tell(`sailfan: The result could not be written: ${outputFault.message}`);
  await flush(stderr);
  process.exit(outputFault ? status || 1 : status);
}
