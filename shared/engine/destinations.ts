import { groupBy } from '../base/collections.js';
import type {
  Destination,
  DestinationKind,
  DestinationServices,
  RunTable,
} from '../contracts/destination.js';
import type { Writer } from '../contracts/job.js';
import type { PlanServices } from './plan/servers.js';

/** The destinations that one call of the engine uses, each opened once so that tables share its connections. */
export class Destinations {
  private readonly opened = new Map<DestinationKind, Promise<Destination>>();

  private constructor(private readonly services: Omit<PlanServices, 'openSource' | 'maskKey'>) {}

  static async use<T>(
    services: Destinations['services'],
    action: (destinations: Destinations) => Promise<T>,
  ): Promise<T> {
    const destinations = new Destinations(services);
    try {
      return await action(destinations);
    } finally {
      await Promise.allSettled([...destinations.opened.values()].map(async (each) => (await each).close()));
    }
  }

  of({ writer }: { readonly writer: Writer }): Promise<Destination> {
    const kind = this.services.destinationOf(writer);
    // A plan with no warehouse has no store, and calls only `describe`. Specs go back to whoever made them.
    if (!this.opened.has(kind))
      this.opened.set(kind, kind.open(this.services as DestinationServices) as Promise<Destination>);
    return this.opened.get(kind)!;
  }

  /** Returns, by table, why some of what was staged is still there. */
  async release(tables: readonly RunTable[]): Promise<Map<number, string>> {
    const notes = new Map<number, string>();
    for (const [opening, own] of groupBy(tables, ({ target }) => this.of(target))) {
      for (const [table, note] of await (await opening).release(own)) notes.set(table, note);
    }
    return notes;
  }
}
