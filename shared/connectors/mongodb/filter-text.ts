import { InvalidJobError } from '../../base/errors.js';
import { SECRET_REFERENCE, withSecrets } from '../../base/secrets.js';
import { VARIABLE, type ValueRule, type Variables } from '../../job/variables.js';

const STRING_OR_VARIABLE = new RegExp(`"(?:[^"\\\\]|\\\\.)*"|${VARIABLE.source}`, 'gs');
const STRING_OR_SECRET = new RegExp(`"(?:[^"\\\\]|\\\\.)*"|${SECRET_REFERENCE.source}`, 'gs');
const QUOTED_NUMBER = new RegExp(`"#(${SECRET_REFERENCE.source})"`, 'g');
const BARE: ValueRule = { pattern: /^-?\d+(\.\d+)?$/, allowed: 'a number, since it stands outside quotes' };
const QUOTED: ValueRule = { pattern: /^(?!\$)/, allowed: 'text that does not begin with $' };

/** The text of a JSON object, with its variables filled in so that none can become an operator. */
export function bindJson(written: string, variables: Variables): string {
  parseObject(fillJson(written, (variable, rule) => variables.valueOf(variable, rule)));
  return fillJson(written, (variable, rule) => variables.storableValueOf(variable, rule));
}

/** The text that the server gets. It can hold secrets. */
export function jsonToSend(bound: string): string {
  const escape = (value: string) => JSON.stringify(value).slice(1, -1);
  return bound.replace(STRING_OR_SECRET, (token) =>
    token.startsWith('"') ? withSecrets(token, escape) : withoutLeadingZeros(withSecrets(token)),
  );
}

/** A bound object. A secret that stands for a number becomes text, which `itemFilter` turns back. */
export function parseBound(bound: string): Record<string, unknown> {
  return parseObject(
    bound.replace(STRING_OR_SECRET, (token) => (token.startsWith('"') ? token : `"#${token}"`)),
  );
}

const withoutLeadingZeros = (number: string) => number.replace(/^(-?)0+(?=\d)/, '$1');

function fillJson(written: string, valueOf: (variable: string, rule: ValueRule) => string): string {
  return written.replace(STRING_OR_VARIABLE, (token) =>
    token.startsWith('"')
      ? token.replace(VARIABLE, (variable) =>
          variable === '${$}' ? '$' : JSON.stringify(valueOf(variable, QUOTED)).slice(1, -1),
        )
      : withoutLeadingZeros(valueOf(token, BARE)),
  );
}

export function parseObject(text: string): Record<string, unknown> {
  try {
    if (text.trimStart().startsWith('{')) return JSON.parse(text) as Record<string, unknown>;
  } catch {
    // The error below also covers invalid JSON.
  }
  throw new InvalidJobError(
    'Must be a JSON object in a string, with double quotes around each name. Write an ObjectId as ' +
      '{"$oid": "..."} and a date as {"$date": "2027-01-03T00:00:00Z"}.',
  );
}

/** The filter that a `pre_sql` spells as a list. A list that is missing must not mean every document. */
export function itemFilter(item: unknown): string {
  const items = (Array.isArray(item) ? item : []) as {
    name?: unknown;
    condition?: unknown;
    value?: unknown;
  }[];
  if (
    items.length === 0 ||
    !items.every((each) => typeof each?.name === 'string' && each.value !== undefined)
  ) {
    throw new InvalidJobError(
      '"remove" needs a filter in "json", or a list in "item" such as [{"name": "day", "value": "2027-01-03"}].',
    );
  }
  if (items.some(({ value }) => typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER)) {
    throw new InvalidJobError('Write so large a number as {"$numberLong": "..."}.');
  }
  const conditions = items.map(({ name, condition, value }) => ({
    [name as string]: typeof condition === 'string' && condition ? { [condition]: value } : value,
  }));
  return JSON.stringify({ $and: conditions }).replace(QUOTED_NUMBER, '$1');
}
