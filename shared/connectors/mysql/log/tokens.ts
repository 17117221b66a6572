export interface Token {
  /** A `name` was in quotes. A `word` is a keyword, a number or a name without them. */
  readonly kind: 'word' | 'name' | 'text' | 'sign';
  readonly text: string;
}

const WORD = /[\w$\u0080-\uffff]+/y;
/** The server runs what is inside a comment that starts with `/*!`, so only its brackets are passed over. */
const BLANK = /\s+|\/\*M?!(?:\d{5,6})?|\*\/|\/\*[^]*?(?:\*\/|$)|(?:--(?=\s)|#).*/y;

/** Double quotes are taken for a name's, which they are with ANSI_QUOTES. */
export function* tokensOf(sql: string, hasEscapes = true): Generator<Token> {
  const match = (pattern: RegExp, at: number) => ((pattern.lastIndex = at), pattern.exec(sql)?.[0]);
  for (let at = 0; at < sql.length;) {
    const blank = match(BLANK, at);
    const first = sql[at]!;
    if (blank) at += blank.length;
    else if ('`"\''.includes(first)) {
      const start = ++at;
      for (; at < sql.length; at++) {
        if (sql[at] === first && sql[at + 1] !== first) break;
        if (sql[at] === first || (sql[at] === '\\' && hasEscapes && first !== '`')) at++;
      }
      const text = sql.slice(start, at++).replaceAll(first + first, first);
      yield { kind: first === "'" ? 'text' : 'name', text };
    } else {
      const word = match(WORD, at);
      at += word?.length ?? 1;
      yield word ? { kind: 'word', text: word } : { kind: 'sign', text: first };
    }
  }
}

/** Reads a list of tokens from front to back. */
export class Tokens {
  at = 0;

  constructor(readonly all: readonly Token[]) {}

  /** The next token in upper case, or '' if it is quoted or there is none. */
  get keyword(): string {
    return keywordOf(this.all[this.at]);
  }

  /** Passes these keywords or signs, if they come next. */
  skip(...keywords: string[]): boolean {
    if (!keywords.every((keyword, place) => keywordOf(this.all[this.at + place]) === keyword)) return false;
    this.at += keywords.length;
    return true;
  }

  /** Passes all up to the keyword, and that too. */
  skipPast(keyword: string): boolean {
    while (this.at < this.all.length) if (keywordOf(this.all[this.at++]) === keyword) return true;
    return false;
  }

  has(...keywords: string[]): boolean {
    return this.all.some((token) => keywords.includes(keywordOf(token)));
  }

  name(): string {
    return this.all[this.at++]?.text ?? '';
  }

  table(defaultSchema: string): { schema: string; table: string } {
    const first = this.name();
    return this.skip('.') ? { schema: first, table: this.name() } : { schema: defaultSchema, table: first };
  }

  /** The items between commas, up to the end, or past the bracket that closes the one just passed. */
  list(): Tokens[] {
    const items: Token[][] = [[]];
    for (let depth = 0; this.at < this.all.length;) {
      const { keyword } = this;
      const token = this.all[this.at++]!;
      depth += Number(keyword === '(') - Number(keyword === ')');
      if (depth < 0) break;
      if (keyword === ',' && depth === 0) items.push([]);
      else items.at(-1)!.push(token);
    }
    return items.map((item) => new Tokens(item));
  }
}

function keywordOf(token: Token | undefined): string {
  return token?.kind === 'word' || token?.kind === 'sign' ? token.text.toUpperCase() : '';
}
