import { resolve } from 'node:path';
import { unique } from '../../collections.js';
import type { PasswordSettings } from '../../connectors/local-connections.js';
import { InvalidJobError } from '../../errors.js';
import {
  type DatabaseUrl,
  endpointOf,
  parseDatabaseUrl,
  parseParameters,
  tlsParametersOf,
} from '../database-url.js';
import type { ReaderPart } from '../parts.js';
import type { ServerKeys, ShardKeys } from '../schema/reader.js';
import type { Site } from '../site.js';
import { ENVIRONMENT_VARIABLE, hasVariable, type ValueRule, VARIABLE, type Variables } from '../variables.js';
import type { BuildContext } from './context.js';

const IN_URL: ValueRule = { pattern: /^[\p{L}\p{N}_.-]+$/u, allowed: 'letters, digits, _, . and -' };

/** Driver parameters that choose rows or servers, or prove an identity. The rest only tune a Java driver. */
const REFUSED_PARAMETERS = Object.entries({
  sessionVariables: 'Set them in "init_sql".',
  initSql: 'Use "init_sql".',
  options: 'Set them in "init_sql".',
  trustCertificateKeyStoreUrl: 'Name a PEM file in "tls": {"ca_file": ...}.',
  clientCertificateKeyStoreUrl: 'Log in with a password.',
  sslcert: 'Log in with a password.',
  socketFactory: 'Name a host and port that can be reached directly.',
  maxRows: 'Use a "filter".',
});

export interface WrittenShard {
  readonly settings: PasswordSettings;
  /** From the URL's `currentSchema`. */
  readonly schema?: string;
}

/** One entry of BitSail's `connections`. Undefined if it is faulty, or cannot be known without variables. */
export function readWrittenShard(
  shard: ShardKeys,
  site: Site,
  reader: ReaderPart,
  { variables, parts }: BuildContext,
): WrittenShard | undefined {
  const read = ([server, at]: [ServerKeys, Site]) => at.attempt(() => readServer(server, reader, variables));
  const masters = site.at('master').each(shard.master).map(read);
  const slaves = site.at('slaves').each(shard.slaves).map(read);
  const given = [...slaves, ...masters];
  if (given.length === 0) return site.fault('Needs "slaves" or "master".');

  const { keys } = reader;
  const fill = (key: string, text: string | undefined) =>
    reader.site.at(key).convert(text, (written) => variables.fill(written));
  const statedUser = fill('user_name', keys.user_name);
  const statedDatabase = fill('db_name', keys.db_name);
  const tls = typeof keys.tls === 'string' ? { mode: keys.tls } : (keys.tls ?? {});
  const statedCaFile = fill('tls', tls.ca_file);
  // Any other "${" is part of the password.
  const statedPassword = reader.site
    .at('password')
    .attempt(() => keys.password?.replace(ENVIRONMENT_VARIABLE, (variable) => variables.valueOf(variable)));

  const servers = given.filter((server) => server !== undefined);
  if (servers.length < given.length) return undefined;
  const replicas = slaves.length > 0 ? servers.slice(0, slaves.length) : servers;
  const agreed = <T>(what: string, among: DatabaseUrl[], valueOf: (server: DatabaseUrl) => T | undefined) => {
    const values = unique(among.map(valueOf)).filter((value) => value !== undefined);
    if (values.length > 1) throw new InvalidJobError(`The URLs of one shard must agree on the ${what}.`);
    return values[0];
  };
  const parameter = (server: DatabaseUrl, name: string) => server.parameters.get(name)?.at(-1);

  return site.attempt(() => {
    const user = statedUser ?? agreed('user', replicas, (server) => server.user ?? parameter(server, 'user'));
    const password =
      statedPassword ??
      agreed('password', replicas, (server) => server.password ?? parameter(server, 'password'));
    if (!user && reader.isWhole && !hasVariable(keys.user_name ?? ''))
      reader.site.fault('Needs "user_name".');
    const caFile =
      statedCaFile ?? agreed('authority', servers, (server) => tlsParametersOf(server.parameters).caFile);
    const schema = agreed('schema', replicas, (server) => parameter(server, 'currentschema'));
    if (schema?.includes(',') && !keys.table_schema) {
      throw new InvalidJobError(
        '"currentSchema" lists several schemas. Name the one to read in "table_schema".',
      );
    }
    return {
      schema,
      settings: {
        primary: masters[0]?.endpoints[0],
        replicas: replicas.flatMap((server) => server.endpoints),
        database: agreed('database', replicas, (server) => server.database) ?? statedDatabase,
        login: { user: user ?? '', password: password ?? '' },
        mode: tls.mode ?? agreed('TLS mode', servers, (server) => tlsParametersOf(server.parameters).mode),
        caFile: caFile && resolve(parts.folder ?? '', caFile),
        maxReaders: keys.max_connections,
      },
    };
  });
}

function readServer(
  server: ServerKeys,
  { keys, kind }: ReaderPart,
  variables: Variables,
): DatabaseUrl | undefined {
  // The environment is the operator's own, and may hold a whole URL.
  const fill = (text: string) =>
    text.replace(VARIABLE, (variable) =>
      variables.valueOf(variable, variable.startsWith('${env:') ? undefined : IN_URL),
    );
  const { db_url: writtenUrl = '', host, port = '' } = server;
  const filledUrl = fill(writtenUrl);
  const query = fill(keys.connection_parameters ?? '');
  if (variables.areStandIns && hasVariable(writtenUrl + (keys.connection_parameters ?? ''))) return undefined;
  if (!writtenUrl && !host) throw new InvalidJobError('Needs "db_url" or "host".');

  const url = writtenUrl
    ? parseDatabaseUrl(filledUrl)
    : { kind, endpoints: [endpointOf(fill(host!), fill(String(port)), kind)], parameters: new Map() };
  if (url.kind !== kind)
    throw new InvalidJobError(`The URL is for ${url.kind}, but the reader's class is ${kind}.`);
  const parameters = query ? parseParameters(query) : url.parameters;
  for (const [name, instead] of REFUSED_PARAMETERS) {
    if (parameters.has(name.toLowerCase())) {
      throw new InvalidJobError(`The URL parameter "${name}" is not supported. ${instead}`);
    }
  }
  return { ...url, parameters };
}
