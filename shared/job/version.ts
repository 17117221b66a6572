import { createHash } from 'node:crypto';
import { isObject, type JsonObject, NAME_MAPS } from './document.js';

/** Where a password can stand inside the text of each key. */
const PASSWORDS_WITHIN: Readonly<Record<string, RegExp>> = {
  db_url: /(?<=password\d?=)[^&]*|(?<=\/\/[^:/?@[(]{0,200}:)[^/?]*(?=@)/gi,
  connection_parameters: /(?<=password\d?=)[^&]*/gi,
  metastore_properties: /(?<=password"\s{0,20}:\s{0,20}")(?:[^"\\]|\\.)*/gi,
};
const NO_SECRET = /^(\$\{env:\w+\})?$/;

/** A hash of a job's content that layout, comments, the order of keys and passwords do not change. */
export function fingerprint(content: JsonObject): { version: string; hasPassword: boolean } {
  let hasPassword = false;
  const hide = (password: string) => {
    hasPassword ||= !NO_SECRET.test(password);
    return '';
  };

  function canonical(value: unknown, key = '', isNameMap = false): unknown {
    if (Array.isArray(value)) return value.map((item) => canonical(item, key));
    if (isObject(value)) {
      // Names are in an order that matters, and one of them may be a column called "password".
      if (isNameMap) return Object.entries(value).map(([name, item]) => [name, canonical(item)]);
      const keys = Object.keys(value).sort();
      return Object.fromEntries(keys.map((key) => [key, canonical(value[key], key, NAME_MAPS.has(key))]));
    }
    if (typeof value !== 'string') return value;
    if (/(password|secret[._]?key)$/i.test(key)) return hide(value);
    return Object.hasOwn(PASSWORDS_WITHIN, key) ? value.replace(PASSWORDS_WITHIN[key]!, hide) : value;
  }

  const hash = createHash('sha256').update(JSON.stringify(canonical(content)));
  return { version: hash.digest('hex').slice(0, 16), hasPassword };
}
