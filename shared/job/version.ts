import { createHash } from 'node:crypto';
import { isObject, type JsonObject, NAME_MAPS } from './document.js';

// Stored runs know their job by its version, so what is hashed must not change for a job with no secret in it.
// Nothing here decides what is stored: shown.ts does.

/** Where a password can stand inside the text of each key. */
const PASSWORDS_WITHIN: readonly (readonly [key: RegExp, password: RegExp])[] = [
  [/_ur[li]$/, /(?<=password\d?=)[^&]*|(?<=\/\/[^:/?[(]{0,200}:)[^/?]*(?=@)/gi],
  [/^connection_parameters$/, /(?<=password\d?=)[^&]*/gi],
  [
    /^metastore_properties$/,
    /(?<=(?:password|secret(?:[._]?(?:access[._]?)?key)?|token)"\s{0,20}:\s{0,20}")(?:[^"\\]|\\.)*/gi,
  ],
  // Kafka's sasl.jaas.config.
  [/(^|\.)config$/, /(?<=password\s{0,20}=\s{0,20}(["'])).*(?=\1)/gi],
];
const NO_SECRET = /^(\$\{env:\w+\})?$/;

/** A job's content with `hide(password)` in the place of each password. */
function replacePasswords(content: JsonObject, hide: (password: string) => string): JsonObject {
  function replace(value: unknown, key = '', isNameMap = false): unknown {
    if (Array.isArray(value)) return value.map((item) => replace(item, key));
    if (isObject(value)) {
      // One of an author's names may be a column called "password".
      const entries = Object.entries(value).map(([name, item]) => [
        name,
        isNameMap ? replace(item) : replace(item, name, NAME_MAPS.has(name)),
      ]);
      return Object.fromEntries(entries);
    }
    if (typeof value !== 'string') return value;
    if (/(password|secret([._]?(access[._]?)?key)?|token)$/i.test(key)) return hide(value);
    const password = PASSWORDS_WITHIN.find(([holder]) => holder.test(key))?.[1];
    return password ? value.replace(password, hide) : value;
  }
  return replace(content) as JsonObject;
}

/** A hash of a job's content that layout, comments, the order of keys and passwords do not change. */
export function fingerprint(content: JsonObject): { version: string; hasPassword: boolean } {
  let hasPassword = false;
  const blanked = replacePasswords(content, (password) => {
    hasPassword ||= !NO_SECRET.test(password);
    return '';
  });
  const hash = createHash('sha256').update(JSON.stringify(canonical(blanked)));
  return { version: hash.digest('hex').slice(0, 16), hasPassword };
}

function canonical(value: unknown, isNameMap = false): unknown {
  if (Array.isArray(value)) return value.map((item) => canonical(item));
  if (!isObject(value)) return value;
  // Names are in an order that matters.
  if (isNameMap) return Object.entries(value).map(([name, item]) => [name, canonical(item)]);
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, canonical(value[key], NAME_MAPS.has(key))]));
}
