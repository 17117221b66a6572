import type { Watermark } from '../contracts/table-state.js';

/** Beside an overlap's newest file. It says that no more late rows can come, where there was nothing to commit. */
export const closedMarkerOf = (fileKey: string): string => `${fileKey}.closed`;

/** The objects that the watermarks `before` need and those `after` do not. */
export function droppedOverlapKeys(before: readonly Watermark[], after: readonly Watermark[]): string[] {
  const kept = new Set(overlapKeysOf(after));
  return overlapKeysOf(before).filter((key) => !kept.has(key));
}

export function overlapKeysOf(watermarks: readonly Watermark[]): string[] {
  return watermarks.flatMap(
    ({ overlap }) => overlap?.files.flatMap(({ key }) => [key, closedMarkerOf(key)]) ?? [],
  );
}
