import { type ChangeBatch, HELD_CHANGE_BYTES, type LogEvent } from '../../contracts/changes.js';

const CHECKPOINT_MS = 10_000;

/** Decides when a read of a log hands its held changes over, and makes the events for that. */
export class HandOver<Follower extends { readonly recopy: string | undefined }> {
  private readonly places: Map<Follower, number>;
  private readonly told = new Set<Follower>();
  private dueAtMs = performance.now() + CHECKPOINT_MS;

  constructor(
    private readonly followers: readonly Follower[],
    private readonly take: () => AsyncIterable<[Follower, ChangeBatch]> | Iterable<[Follower, ChangeBatch]>,
    private readonly markOf: (follower: Follower, isEnd: boolean) => string,
  ) {
    this.places = new Map(followers.map((follower, place) => [follower, place]));
  }

  /** A step that only passes over what earlier ones took of a long transaction would get nowhere, so it does not stop. */
  isDue(heldBytes: number, isSkipping: () => boolean): boolean {
    if (heldBytes >= HELD_CHANGE_BYTES) return true;
    return performance.now() >= this.dueAtMs && (heldBytes > 0 || !isSkipping());
  }

  async *events(isEnd: boolean): AsyncGenerator<LogEvent> {
    for await (const [follower, batch] of this.take())
      yield { kind: 'changes', table: this.places.get(follower)!, batch };
    for (const [follower, table] of this.places) {
      if (follower.recopy === undefined || this.told.has(follower)) continue;
      this.told.add(follower);
      yield { kind: 'recopy', table, reason: follower.recopy };
    }
    yield { kind: 'checkpoint', isEnd, markOf: (table) => this.markOf(this.followers[table]!, isEnd) };
    this.dueAtMs = performance.now() + CHECKPOINT_MS;
  }
}
