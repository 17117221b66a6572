import { enlarge, viewOf } from '../../columns/bytes.js';
import { onAbort } from '../../net/abort.js';
import { silenceError } from '../../net/errors.js';

/** Small enough to stay in the processor's cache from socket to page. */
const BATCH_BYTES = 1024 * 1024;
export const BATCH_ROWS = 8192;
/** V8 swaps in a compiled loop only between batches, so a connection's first ones are small, and grow by this much. */
const FIRST_BATCH_ROWS = 256;
const FIRST_BATCH_BYTES = 256 * 1024;
const BATCH_GROWTH = 1 / 8;
/** How much may arrive while the consumer is busy, before the socket is paused. */
const READ_AHEAD_BYTES = 2 * 1024 * 1024;
/** Lets a decoder read a whole word where a row ends with a shorter value. */
export const SLACK_BYTES = 16;
/** A slow server's rows are handed on this often, so that the consumer gets to look at its deadline. */
const TICK_MS = 250;
/**
 * Servers send 8 or 16 KB at a time, and waking for each is costly. So the socket is paused for this long to let
 * them pile up: briefly during the first batch, and longer after it.
 */
const FIRST_REST_MS = 1;
const REST_MS = 4;

/** A result's bytes as they came from the socket, and where the rows of the next batch lie in them. */
export class RawRows {
  bytes = Buffer.allocUnsafeSlow(READ_AHEAD_BYTES + BATCH_BYTES);
  view = viewOf(this.bytes);
  /** Where the bytes that have arrived end. */
  filled = 0;
  /** Where the bytes that the framer has not yet taken begin. The framer moves it on. */
  scanned = 0;
  /** Row `r` is `bytes[starts[r]]` up to `bytes[ends[r]]`. */
  readonly starts = new Int32Array(BATCH_ROWS);
  readonly ends = new Int32Array(BATCH_ROWS);
  count = 0;
  /** The length of the rows, added up. */
  sizeBytes = 0;
  maxCount = FIRST_BATCH_ROWS;
  maxBytes = FIRST_BATCH_BYTES;

  get isFull(): boolean {
    return this.count >= this.maxCount || this.sizeBytes >= this.maxBytes;
  }

  add(start: number, end: number): void {
    this.starts[this.count] = start;
    this.ends[this.count++] = end;
    this.sizeBytes += end - start;
  }

  /** For a framer that has filled in `starts` and `ends` itself. It gives the new totals. */
  addAll(count: number, sizeBytes: number, scanned: number): void {
    this.count = count;
    this.sizeBytes = sizeBytes;
    this.scanned = scanned;
  }

  append(chunk: Uint8Array): void {
    const needed = this.filled + chunk.length;
    if (needed + SLACK_BYTES > this.bytes.length) {
      // Pages that are never written take no memory, so growing seldom and by much costs least.
      this.bytes = enlarge(this.bytes, this.filled, needed + SLACK_BYTES, 6);
      this.view = viewOf(this.bytes);
    }
    this.bytes.set(chunk, this.filled);
    this.filled = needed;
  }

  /** Forgets the batch's rows. The bytes after them move to the front when they are few, or the buffer is filling up. */
  release(): void {
    this.maxCount = Math.min(BATCH_ROWS, this.maxCount + Math.ceil(this.count * BATCH_GROWTH));
    this.maxBytes = Math.min(BATCH_BYTES, this.maxBytes + Math.ceil(this.sizeBytes * BATCH_GROWTH));
    this.count = this.sizeBytes = 0;
    if (this.filled - this.scanned >= BATCH_BYTES && this.scanned < READ_AHEAD_BYTES) return;
    this.bytes.copyWithin(0, this.scanned, this.filled);
    this.filled -= this.scanned;
    this.scanned = 0;
  }

  clear(): void {
    this.count = this.sizeBytes = this.filled = this.scanned = 0;
  }
}

export interface ResultOptions {
  /** One connection's results share it, one after another. */
  readonly rows: RawRows;
  /**
   * Adds the whole rows between `scanned` and `filled`, until `isFull`. Returns true on reaching the
   * server's word that the result is complete. Positions shift between batches, so it keeps none.
   */
  readonly frame: (rows: RawRows) => boolean;
  readonly socket: { pause(): unknown; resume(): unknown };
  /** As `host:port`. */
  readonly server: string;
  readonly timeoutSeconds: number;
  readonly signal?: AbortSignal;
}

/** Collects a result's bytes into batches of whole rows, in bounded memory however slow the consumer is. */
export class ResultBuffer {
  /** Whether the server has finished the result. A connection that is left before then cannot be used again. */
  isComplete = false;
  private failure?: { readonly error: unknown };
  /** The framer threw, so nothing after its last row can be trusted. */
  private isBroken = false;
  private isPaused = false;
  private hasHeard = false;
  private isRestDue = false;
  private restMs = FIRST_REST_MS;
  private wake?: () => void;

  constructor(private readonly options: ResultOptions) {
    options.rows.clear();
  }

  /** Takes the next bytes from the socket. They are copied. */
  push(chunk: Uint8Array): void {
    const { rows } = this.options;
    rows.append(chunk);
    this.hasHeard = true;
    if (this.wake) {
      if (this.scan()) this.wake();
      else if (rows.count > 0) this.restWhenDrained();
    } else if (rows.filled >= READ_AHEAD_BYTES) {
      this.pause();
    }
  }

  /** No more bytes will come. The whole rows that did come are yielded first. */
  fail(error: unknown): void {
    this.failure ??= { error };
    this.wake?.();
  }

  /** Each batch is valid until the next is asked for. */
  async *batches(): AsyncGenerator<RawRows, void> {
    const { rows, signal } = this.options;
    const stopListening = onAbort(signal, () => this.wake?.());
    try {
      for (;;) {
        if (!this.scan() && !this.failure && !signal?.aborted) await this.waitForRows();
        signal?.throwIfAborted();
        if (rows.count > 0) yield rows;
        else if (this.isComplete) return;
        else if (this.failure) throw this.failure.error;
        rows.release();
        this.restMs = REST_MS;
      }
    } finally {
      stopListening();
      if (this.isComplete) this.resume();
    }
  }

  /** Whether there is a full batch, or nothing more to wait for. */
  private scan(): boolean {
    const { rows, frame } = this.options;
    try {
      if (!this.isComplete && !this.isBroken) this.isComplete = frame(rows);
    } catch (error) {
      // What the server said explains more than the closed socket that may have followed it.
      this.failure = { error };
      this.isBroken = true;
    }
    return rows.isFull || this.isComplete || this.isBroken;
  }

  /** An immediate runs once the socket has given all that it has. */
  private restWhenDrained(): void {
    if (this.isRestDue) return;
    this.isRestDue = true;
    setImmediate(() => {
      this.isRestDue = false;
      if (!this.wake || this.isPaused) return;
      this.pause();
      setTimeout(() => this.wake && this.resume(), this.restMs);
    });
  }

  private pause(): void {
    if (!this.isPaused) this.options.socket.pause();
    this.isPaused = true;
  }

  private resume(): void {
    if (this.isPaused) this.options.socket.resume();
    this.isPaused = false;
  }

  private waitForRows(): Promise<void> {
    const { rows, server, timeoutSeconds } = this.options;
    this.resume();
    return new Promise((resolve) => {
      // Ticks are counted, not time, so that a process that was frozen does not blame the server.
      let silentMs = 0;
      const ticker = setInterval(() => {
        silentMs = this.hasHeard ? 0 : silentMs + TICK_MS;
        this.hasHeard = false;
        if (rows.count > 0) this.wake?.();
        else if (silentMs >= timeoutSeconds * 1000) this.fail(silenceError(server, timeoutSeconds));
      }, TICK_MS);
      this.wake = () => {
        this.wake = undefined;
        clearInterval(ticker);
        resolve();
      };
    });
  }
}
