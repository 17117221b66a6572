import { InvalidJobError } from '../base/errors.js';
import { OPTION_PARAMETERS, parseEndpoints, splitUrl, TLS_PARAMETERS } from './database-url.js';
import { isObject, type JsonObject, NAME_MAPS } from './document.js';
import { VARIABLE } from './variables.js';

// A job file may be stored and shown only as far as sailfan has understood it. Each key that can hold a secret is
// parsed, and put together again from the parts that are known to be none. Whatever is not understood is hidden.

const HIDDEN = '(hidden)';
const ONE_VARIABLE = /^(\$\{env:\w+\})?$/;
const SHOWN_PARAMETERS = ['user', 'currentschema', ...TLS_PARAMETERS, ...OPTION_PARAMETERS];

const hidden = (value: unknown): string =>
  typeof value === 'string' && ONE_VARIABLE.test(value) ? value : HIDDEN;

/** By the end of a key's path. */
const SHOWN_FORMS: readonly (readonly [RegExp, (value: unknown) => unknown])[] = [
  [/\.(password|sasl\.jaas\.config)$/, hidden],
  [/_url$/, (url) => shownUrl(String(url))],
  [/\.connection_parameters$/, (query) => shownQuery(String(query))],
  [/\.customized_connection_properties$/, (all) => mapValues(all as JsonObject, shownParameter)],
  [/\.metastore_properties$/, shownMetastore],
];

/** A job's content, fit to be stored and shown. `unusedKeys` are the paths of the keys that have no effect. */
export function shownContent(content: JsonObject, unusedKeys: ReadonlySet<string>): JsonObject {
  function shown(value: unknown, path: string, isAuthorsName = false): unknown {
    if (unusedKeys.has(path)) return ['number', 'boolean'].includes(typeof value) ? value : hidden(value);
    // One of an author's names may be a column called "password".
    const form = isAuthorsName ? undefined : SHOWN_FORMS.find(([key]) => key.test(path))?.[1];
    if (form) return form(value);
    if (Array.isArray(value)) return value.map((item, index) => shown(item, `${path}[${index}]`));
    if (!isObject(value)) return path.endsWith('.kafka.properties') ? HIDDEN : value;
    const holdsNames = !isAuthorsName && NAME_MAPS.has(path.split('.').at(-1)!);
    return mapValues(value, (name, item) => shown(item, `${path}.${name}`, holdsNames));
  }
  return { job: shown(content.job, 'job') };
}

function mapValues(object: JsonObject, map: (name: string, value: unknown) => unknown): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [name, map(name, value)]));
}

function shownParameter(name: string, value: unknown): string {
  return SHOWN_PARAMETERS.includes(name.toLowerCase()) && /^[^;=]*$/.test(String(value))
    ? String(value)
    : hidden(value);
}

function shownQuery(query: string): string {
  if (ONE_VARIABLE.test(query)) return query;
  // An `&` in a password starts what looks like another parameter, so unknown names are hidden too.
  const pairs = query.replace(/^\?/, '').split('&');
  const shown = pairs.map((pair) => {
    const [name, ...value] = pair.split('=') as [string, ...string[]];
    const isKnown = ['password', ...SHOWN_PARAMETERS].includes(name.toLowerCase());
    return isKnown ? `${name}=${shownParameter(name, value.join('='))}` : HIDDEN;
  });
  return shown.join('&');
}

function shownUrl(written: string): string {
  if (ONE_VARIABLE.test(written)) return written;
  const { scheme, parts } = splitUrl(written);
  const { login, hosts, path = '', query } = parts ?? {};
  if (!scheme || !parts || !areHosts(hosts) || /[;=&]/.test(path)) return HIDDEN;
  // The colon in `${env:NAME}` does not end the user's name.
  const [, user, password] = /^((?:\$\{[\w:]+\}|[^:])*)(?::(.*))?$/s.exec(login ?? '')!;
  const shownLogin =
    login === undefined ? '' : `${user}${password === undefined ? '' : `:${hidden(password)}`}@`;
  const address = hosts === undefined ? path : `//${shownLogin}${hosts}${path && `/${path}`}`;
  return `${scheme}${address}${query ? `?${shownQuery(query)}` : ''}`;
}

function areHosts(hosts: string | undefined): boolean {
  try {
    if (hosts) parseEndpoints(hosts.replace(VARIABLE, '1'), { defaultPort: 1 });
    return true;
  } catch (error) {
    if (!(error instanceof InvalidJobError)) throw error;
    return false;
  }
}

/** Only the metastore's address is used. The file has been checked, so a text is JSON or blank. */
function shownMetastore(written: unknown): unknown {
  const properties: unknown = typeof written === 'string' ? JSON.parse(written.trim() || '{}') : written;
  return mapValues(properties as JsonObject, (name, value) =>
    ['hive.metastore.uris', 'metastore_uri'].includes(name) && !String(value).includes('@')
      ? value
      : hidden(value),
  );
}
