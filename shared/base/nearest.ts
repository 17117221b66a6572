import { distance } from 'fastest-levenshtein';

const LONGEST_COMPARED = 100;

/** The candidate that is spelled most like `word`. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const written = word.slice(0, LONGEST_COMPARED).toLowerCase();
  const scoreOf = (candidate: string) => {
    const known = candidate.toLowerCase();
    // "table" is nearer to "table_name" than its count of edits says.
    const weight = known.includes(written) || written.includes(known) ? 0.5 : 1;
    return (weight * distance(written, known)) / Math.max(written.length, known.length);
  };
  return candidates
    .map((candidate) => ({ candidate, score: scoreOf(candidate) }))
    .sort((a, b) => a.score - b.score)[0]?.candidate;
}

/** Whether one name could be a slip for the other: one wrong letter, letters swapped, or other case and marks. */
export function isMisspelling(left: string, right: string): boolean {
  const [a, b] = [left, right].map((name) => name.toLowerCase().replace(/[\s_.-]/g, '')) as [string, string];
  if (Math.abs(a.length - b.length) > 1) return false;
  const edits = distance(a, b);
  if (edits === 0) return true;
  // Names that are short or numbered, as x and y or line1 and line2, differ by one character on purpose.
  if (Math.max(a.length, b.length) < 4 || a.replace(/\d/g, '') === b.replace(/\d/g, '')) return false;
  return edits === 1 || (edits === 2 && [...a].sort().join() === [...b].sort().join());
}

export function quotedList(words: readonly string[]): string {
  return words.map((word) => `"${word}"`).join(', ');
}

/** A sentence that offers the nearest of `names`, with a space before it. Empty if there are none. */
export function nearestHint(wanted: string, names: readonly string[]): string {
  return names.length > 0 ? ` The nearest is "${nearest(wanted, names)}".` : '';
}
