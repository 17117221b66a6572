import { sumOf } from '../../base/collections.js';

/** Inputs that are read from the same servers, and so share their limit on connections. */
export interface Pool {
  readonly weight: number;
  readonly connectionLimit: number;
}

/**
 * How many lanes may read each pool at once: at least one, then by weight. A pool goes past its limit
 * only when the job asks for more lanes than all the limits allow.
 */
export function shareLanes(pools: readonly Pool[], laneCount: number): number[] {
  const shares = pools.map(() => 1);
  for (let given = pools.length; given < laneCount; given++) {
    const withRoom = [...pools.keys()].filter((index) => shares[index]! < pools[index]!.connectionLimit);
    const load = (index: number) => pools[index]!.weight / shares[index]!;
    const candidates = withRoom.length > 0 ? withRoom : [...pools.keys()];
    shares[candidates.reduce((most, index) => (load(index) > load(most) ? index : most))]!++;
  }
  return shares;
}

/**
 * Deals items to at most `count` groups of near-equal weight, heaviest first, each to the lightest group.
 * A group keeps its items in their first order.
 */
export function dealEvenly<T>(items: readonly T[], count: number, weightOf: (item: T) => number): T[][] {
  const groups = Array.from({ length: Math.min(count, items.length) }, () => ({
    weight: 0,
    places: [] as number[],
  }));
  const weights = items.map(weightOf);
  for (const place of [...items.keys()].sort((a, b) => weights[b]! - weights[a]!)) {
    const lightest = groups.reduce((least, group) => (group.weight < least.weight ? group : least));
    lightest.weight += weights[place]!;
    lightest.places.push(place);
  }
  return groups.map(({ places }) => places.sort((a, b) => a - b).map((place) => items[place]!));
}

/** Cuts items into at most `count` runs of neighbours. Neighbouring keys tend to share their partitions. */
export function cutEvenly<T>(items: readonly T[], count: number): T[][] {
  const runCount = Math.min(count, items.length);
  const cut = (run: number) => Math.floor((items.length * run) / runCount);
  return Array.from({ length: runCount }, (_, run) => items.slice(cut(run), cut(run + 1)));
}

/** Into how many lanes' shares to cut a table, so that dealing can make the lanes even. */
export function piecesOf(weight: number, poolWeights: readonly number[], laneCount: number): number {
  if (poolWeights.length === 1) return laneCount;
  const laneWeight = sumOf(poolWeights, (each) => each) / laneCount;
  return weight > laneWeight / 2 ? laneCount : 1;
}
