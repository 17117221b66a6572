// Finds which names each column of a query is computed from. It reads only SQL that a server has printed. It keeps one
// scope for the whole query, so it may find more than is so, but not less.
import { cutAt, dottedName, isAny, isName, type Piece, type Token } from './tokens.js';

export type Mention =
  /** With no `name`, a whole row. It may as well be a keyword, unless it has a `qualifier`. */
  | { readonly kind: 'column'; readonly qualifier?: string; readonly name?: string }
  | { readonly kind: 'call'; readonly name: Token };

export interface Item {
  readonly name?: string;
  readonly mentions: readonly Mention[];
}

export interface TableReference {
  readonly schema?: string;
  readonly table: string;
}

/** Something in a FROM or a WITH. */
export type Rows = {
  readonly aliases: readonly string[];
  /** The names that a list after the alias gives to its columns. */
  readonly renamed: readonly string[];
} & (
  | { readonly kind: 'table'; readonly name: TableReference }
  | { readonly kind: 'query'; readonly items: readonly Item[] }
  /** A function or VALUES. Any of its columns may hold any of `mentions`. */
  | { readonly kind: 'computed'; readonly mentions: readonly Mention[] }
  /** A join with an alias of its own. */
  | { readonly kind: 'join' }
);

export interface Outline {
  readonly items: readonly Item[];
  readonly rows: readonly Rows[];
}

const AFTER_FROM = ['WHERE', 'GROUP', 'HAVING', 'WINDOW', 'ORDER', 'LIMIT'];

export function outlineOf(pieces: readonly Piece[]): Outline {
  const reader = new OutlineReader();
  return { items: reader.query(pieces), rows: reader.rows };
}

function isQuery(piece: Piece | undefined): piece is Piece[] {
  if (!Array.isArray(piece)) return false;
  const hasKeyword =
    isAny(piece[0], 'WITH', 'VALUES') ||
    piece.some((each) => isAny(each, 'SELECT', 'UNION', 'INTERSECT', 'EXCEPT'));
  return hasKeyword || (isQuery(piece[0]) && (piece.length === 1 || isAny(piece[1], 'ORDER', 'LIMIT')));
}

function namesIn(pieces: readonly Piece[]): string[] {
  return pieces.filter(isName).map(({ text }) => text);
}

class OutlineReader {
  readonly rows: Rows[] = [];

  /** The branches of a UNION give their columns by position. */
  query(pieces: readonly Piece[]): Item[] {
    const branches = cutAt(this.afterWith(pieces), 'UNION', 'INTERSECT', 'EXCEPT').map((branch) =>
      this.branch(branch),
    );
    return branches[0]!.map(({ name }, place) => ({
      name,
      mentions: branches.flatMap((items) => items[place]?.mentions ?? []),
    }));
  }

  private afterWith(pieces: readonly Piece[]): readonly Piece[] {
    if (!isAny(pieces[0], 'WITH')) return pieces;
    let end = 0;
    for (let at = 1; at < pieces.length && !isAny(pieces[at], 'SELECT'); at++) {
      if (!isAny(pieces[at], 'AS')) continue;
      const list = Array.isArray(pieces[at - 1]) ? (pieces[at - 1] as Piece[]) : undefined;
      const alias = pieces[at - (list ? 2 : 1)]!;
      end = pieces.findIndex((piece, place) => place > at && Array.isArray(piece));
      const items = this.query(pieces[end] as Piece[]);
      this.rows.push({ kind: 'query', aliases: namesIn([alias]), renamed: namesIn(list ?? []), items });
    }
    return pieces.slice(end + 1);
  }

  private branch(pieces: readonly Piece[]): Item[] {
    let start = pieces.findIndex((piece) => isAny(piece, 'SELECT')) + 1;
    if (start === 0) {
      const [first] = pieces.filter((piece) => Array.isArray(piece));
      if (!pieces.some((piece) => isAny(piece, 'VALUES'))) return first ? this.query(first) : [];
      const mentions = this.mentions(pieces);
      return cutAt(first ?? [], ',').map((_, place) => ({ name: `column${place + 1}`, mentions }));
    }
    if (isAny(pieces[start], 'DISTINCT') && isAny(pieces[start + 1], 'ON')) start += 3;
    // Any later FROM is that of `ROWS FROM (...)`, which without it looks like the call that it is.
    const [list = [], ...from] = cutAt(pieces.slice(start), 'FROM');
    this.from(cutAt(from.flat(), ...AFTER_FROM)[0]!);
    return cutAt(list, ',').map((item) => {
      const as = item.findLastIndex((piece) => isAny(piece, 'AS'));
      if (as < 0) return { name: namesIn(item).at(-1), mentions: this.mentions(item) };
      return { name: namesIn(item.slice(as + 1))[0], mentions: this.mentions(item.slice(0, as)) };
    });
  }

  private from(pieces: readonly Piece[]): void {
    for (const part of cutAt(pieces, ',', 'JOIN', 'STRAIGHT_JOIN')) {
      const item = cutAt(part, 'ON')[0]!.filter((piece) => !isAny(piece, 'LATERAL', 'ONLY'));
      const [head] = item;
      if (head === undefined) continue;
      const { parts, end } = dottedName(item, 0);
      // Keywords among the aliases do no harm.
      const rest = cutAt(item.slice(end), 'USING')[0]!;
      const named = {
        aliases: namesIn(rest),
        renamed: namesIn(rest.find((piece) => Array.isArray(piece)) ?? []),
      };
      if (isQuery(head)) {
        this.rows.push({ ...named, kind: 'query', items: this.query(head) });
      } else if (Array.isArray(head)) {
        this.from(head);
        this.rows.push({ ...named, kind: 'join' });
      } else if (Array.isArray(rest[0])) {
        const call = item.slice(0, end + 1);
        this.rows.push({
          aliases: namesIn(item),
          renamed: [],
          kind: 'computed',
          mentions: this.mentions(call),
        });
      } else {
        const name = { schema: parts.at(-2)?.text, table: parts.at(-1)!.text };
        this.rows.push({ ...named, aliases: [name.table, ...named.aliases], kind: 'table', name });
      }
    }
  }

  private mentions(pieces: readonly Piece[]): Mention[] {
    const found: Mention[] = [];
    for (let at = 0; at < pieces.length; at++) {
      const piece = pieces[at]!;
      if (Array.isArray(piece)) {
        found.push(
          ...(isQuery(piece) ? this.query(piece).flatMap((item) => item.mentions) : this.mentions(piece)),
        );
      } else if (isName(piece)) {
        const namesType = isAny(pieces[at - 1], '::', 'COLLATE');
        const { parts, end } = dottedName(pieces, at);
        const last = parts.at(-1)!;
        at = end - 1;
        if (namesType) continue;
        if (Array.isArray(pieces[end])) found.push({ kind: 'call', name: last });
        else
          found.push({
            kind: 'column',
            qualifier: parts.at(-2)?.text,
            name: isName(last) ? last.text : undefined,
          });
      }
    }
    return found;
  }
}
