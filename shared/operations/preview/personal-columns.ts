import { groupBy } from '../../base/collections.js';
import type { SourceField, SourceTable } from '../../contracts/source.js';

export interface PersonalColumn {
  readonly name: string;
  readonly tables: readonly string[];
  readonly mask: 'hash' | 'null';
  /** Other tables have a column of this name that does not look personal, so the mask belongs in `overrides`. */
  readonly hasNamesakes: boolean;
}

// These match a name in snake case. `email_verified` or `address_id` says nothing of the person, so a word must end the name.
const ending = (words: string) => new RegExp(`(^|_)(${words.trim().split(/\s+/).join('|')})_?\\d*$`);

/** Nobody joins on these, so they need no hash. */
const SECRET = ending(`
  (password|passwd|pwd|passphrase)(_?(hash|digest|salt))? secret api_?key private_key cvv cvc
  (access|refresh|auth|reset|session|remember|api)_?token
`);
const PERSONAL = ending(`
  e_?mail(_address)? (tele)?phone(_?(number|no))? mobile(_?(number|no))? fax msisdn
  (first|last|middle|full|given|family|maiden|sur|nick|user|contact|customer)_?name
  address(_?line)? street post(al)?_?code zip(_?code)? ip(_?addr(ess)?)? latitude longitude
  birth_?(date|day) date_of_birth dob gender salary
  ssn social_security(_number)? (national|tax)_(id|number) passport(_?(number|no))? drivers?_licen[cs]e
  iban (card|account|cc)_?(number|no) credit_card
`);
/** In such a table, a plain `name` is a person's. */
const PEOPLE =
  /(user|customer|client|employee|member|patient|contact|person|people|staff|student|subscriber)s?$/i;

/** A guess from names alone. A mask applies to every table that has the column, so each name is listed once. */
export function findPersonalColumns(tables: readonly SourceTable[]): PersonalColumn[] {
  const columns = tables.flatMap(({ label, fields }) =>
    fields.map((field) => ({ name: field.name, label, mask: maskFor(field, label) })),
  );
  return [...groupBy(columns, ({ name }) => name.toLowerCase()).values()].flatMap((same) => {
    const found = same.filter(({ mask }) => mask);
    if (found.length === 0) return [];
    return {
      name: found[0]!.name,
      tables: found.map(({ label }) => label),
      mask: found.some(({ mask }) => mask === 'hash') ? 'hash' : 'null',
      hasNamesakes: found.length < same.length,
    };
  });
}

function maskFor({ name, type }: SourceField, table: string): PersonalColumn['mask'] | undefined {
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .replace(/\W+/g, '_')
    .toLowerCase();
  if (type.kind === 'boolean') return undefined;
  if (SECRET.test(words)) return 'null';
  if (!PERSONAL.test(words) && !(words === 'name' && PEOPLE.test(table))) return undefined;
  return type.kind === 'string' ? 'hash' : 'null';
}
