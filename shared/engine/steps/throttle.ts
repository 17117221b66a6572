import type { Job } from '../../contracts/job.js';

/** A lane that fell behind may catch up by this much, which absorbs timers that fire late. */
const SLACK_MS = 500;

export interface Traffic {
  readonly readRows: number;
  readonly readBytes: number;
  readonly writtenRows: number;
  readonly writtenBytes: number;
}

/** Keeps one lane to the job's speeds. The slowest of them decides. */
export class Throttle {
  private readyAtMs: number | undefined;

  constructor(
    private readonly speed: Job['speed'],
    private readonly startedAtMs: number,
  ) {}

  /** When the lane may go on, or 0 if nothing holds it back. */
  get pausedUntilMs(): number {
    return this.readyAtMs ?? 0;
  }

  charge(traffic: Traffic, nowMs: number): void {
    const { readerRows, readerBytes, writerRows, writerBytes } = this.speed;
    const seconds = Math.max(
      traffic.readRows / (readerRows ?? Infinity),
      traffic.readBytes / (readerBytes ?? Infinity),
      traffic.writtenRows / (writerRows ?? Infinity),
      traffic.writtenBytes / (writerBytes ?? Infinity),
    );
    if (seconds > 0)
      this.readyAtMs = Math.max(this.readyAtMs ?? this.startedAtMs, nowMs - SLACK_MS) + seconds * 1000;
  }
}
