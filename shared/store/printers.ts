import type { Printer } from '../contracts/sink.js';
import type { Store } from '../contracts/store.js';
import { warehouseKeys } from './paths.js';

const CLOSED = /^(EPIPE|ERR_STREAM_DESTROYED)$/;

export function streamPrinter(stream: NodeJS.WritableStream): Printer {
  return {
    print: (lines) =>
      new Promise((resolve, reject) =>
        stream.write(lines, (error?: NodeJS.ErrnoException | null) =>
          // A reader that has seen enough, as `head` has, closes its pipe, and is owed no more.
          error && !CLOSED.test(error.code ?? '') ? reject(error) : resolve(),
        ),
      ),
  };
}

/** A Lambda's standard output is its log, which must hold no row's values. */
export function storePrinter(store: Store): Printer {
  return {
    print: (lines, name) => store.put(warehouseKeys.printed + name, lines),
    locationOf: (folder) => store.locationOf(warehouseKeys.printed + folder),
  };
}
