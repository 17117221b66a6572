import { InvalidJobError } from '../../base/errors.js';
import type { SqlText } from '../../contracts/job.js';

export interface Token {
  readonly kind: 'word' | 'name' | 'text' | 'number' | 'symbol' | 'end';
  /** With quotes taken off. */
  readonly text: string;
}

const TOKEN = new RegExp(
  [
    /(?<word>[\p{L}_][\p{L}\p{M}\p{N}_$]*)/u,
    // Outside a literal, a secret is a number.
    /(?<number>(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|\$\{env:\w+#\w+\})/u,
    /(?<text>'[^']*(?:''[^']*)*')/u,
    /(?<name>"[^"]*(?:""[^"]*)*"|`[^`]*(?:``[^`]*)*`)/u,
    /(?<symbol><=|>=|<>|!=|\S)/u,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gu',
);

/** `subject` names the condition in errors. A variable's text is one token, whatever it holds. */
export function tokenize(sql: SqlText, subject: string): Token[] {
  const tokens: Token[] = [];
  let pending = '';
  for (const part of [...sql, undefined]) {
    if (typeof part === 'string') {
      pending += part;
      continue;
    }
    for (const match of pending.matchAll(TOKEN)) tokens.push(tokenOf(match, subject));
    tokens.push(part ? { kind: 'text', text: part.text } : { kind: 'end', text: '' });
    pending = '';
  }
  return tokens;
}

function tokenOf({ 0: text, groups }: RegExpMatchArray, subject: string): Token {
  const kind = Object.keys(groups!).find((name) => groups![name] !== undefined) as Token['kind'];
  if (kind === 'symbol' && `'"\``.includes(text)) {
    throw new InvalidJobError(`${subject} opens a quote with ${text} and does not close it.`);
  }
  if (kind !== 'text' && kind !== 'name') return { kind, text };
  const quote = text[0]!;
  return { kind, text: text.slice(1, -1).replaceAll(quote + quote, () => quote) };
}
