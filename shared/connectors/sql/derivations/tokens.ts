export interface Token {
  /** A name without its quotes, a word, or one mark. */
  readonly text: string;
  readonly kind: 'word' | 'quoted' | 'mark';
}

/** A token, or what stands in a pair of brackets. */
export type Piece = Token | Piece[];

/** Text in quotes, as each server prints it. Only MySQL escapes with a backslash. */
export const STRING_FORMS = { mysql: /'(?:[^'\\]|\\[^])*'/, postgres: /'[^']*'/ } as const;

/** Cuts SQL that a server printed, and which therefore has no comments. Strings are left out. */
export function piecesOf(sql: string, dialect: keyof typeof STRING_FORMS): Piece[] {
  const token = new RegExp(
    `${STRING_FORMS[dialect].source}|(\`(?:[^\`]|\`\`)*\`|"(?:[^"]|"")*")|\\d[\\w.]*|([\\w$]+)|(::|\\S)`,
    'g',
  );
  const open: Piece[][] = [[]];
  for (const [, quoted, word, mark] of sql.matchAll(token)) {
    const pieces = open.at(-1)!;
    if (quoted) {
      pieces.push({ kind: 'quoted', text: quoted.slice(1, -1).replaceAll(quoted[0]!.repeat(2), quoted[0]!) });
    } else if (word) {
      pieces.push({ kind: 'word', text: word });
    } else if (mark === '(' || mark === '[') {
      // The mark keeps `a[1]` from looking like a call.
      if (mark === '[') pieces.push({ kind: 'mark', text: mark });
      open.push([]);
      pieces.push(open.at(-1)!);
    } else if (mark === ')' || mark === ']') {
      if (open.length > 1) open.pop();
    } else if (mark) {
      pieces.push({ kind: 'mark', text: mark });
    }
  }
  return open[0]!;
}

/** Whether it is one of these keywords, which are in capitals, or marks. */
export function isAny(piece: Piece | undefined, ...texts: string[]): boolean {
  return (
    piece !== undefined &&
    !Array.isArray(piece) &&
    piece.kind !== 'quoted' &&
    texts.includes(piece.text.toUpperCase())
  );
}

export function isName(piece: Piece | undefined): piece is Token {
  return piece !== undefined && !Array.isArray(piece) && piece.kind !== 'mark';
}

export function cutAt(pieces: readonly Piece[], ...separators: string[]): Piece[][] {
  const parts: Piece[][] = [[]];
  for (const piece of pieces) {
    if (isAny(piece, ...separators)) parts.push([]);
    else parts.at(-1)!.push(piece);
  }
  return parts;
}

/** The parts of `a.b.c` or `a.*` that starts at `start`, and the place after it. */
export function dottedName(pieces: readonly Piece[], start: number): { parts: Token[]; end: number } {
  const parts = [pieces[start] as Token];
  let end = start + 1;
  for (; isAny(pieces[end], '.') && (isName(pieces[end + 1]) || isAny(pieces[end + 1], '*')); end += 2) {
    parts.push(pieces[end + 1] as Token);
  }
  return { parts, end };
}
