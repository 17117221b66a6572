import { isIP } from 'node:net';
import { ConnectionTimeoutError, createClient, ErrorReply } from '@redis/client';
import { InvalidJobError, SailfanError, TransientError } from '../../base/errors.js';
import type { Connection, Login } from '../../contracts/connection.js';
import { certificateError, CONNECT_TIMEOUT_MS, lostError, networkError, unreachableError } from '../../net/errors.js';
import { logIn, LoginRefusedError } from '../../net/login.js';
import { Pipeline } from './pipeline.js';

const PASSING = 'It should pass. If it does not, look at the server.';
export const NOT_PRIMARY = 'It is a replica. Name the primary.';
export const IN_CLUSTER = 'It is in cluster mode, which is not supported. Name a standalone server.';

/** By the first word of the server's answer. The rest can quote a key or a value. */
const REFUSALS: Readonly<Record<string, readonly [wayOut: string, mayPass?: true]>> = {
  WRONGTYPE: ['A key already holds another data type. Delete such keys, or change "redis_data_type".'],
  NOPERM: ['The login needs the @write commands on all of the keys.'],
  OOM: ['It is out of memory. Raise its maxmemory, or free some.'],
  MISCONF: ['It cannot save to its disk. Look at its log.'],
  MOVED: [IN_CLUSTER],
  CROSSSLOT: [IN_CLUSTER],
  READONLY: [NOT_PRIMARY, true],
  LOADING: [PASSING, true],
  BUSY: [PASSING, true],
  NOREPLICAS: [PASSING, true],
};

/** One connection, opened at its first use. Once it has failed, it stays closed. */
export class Client {
  readonly name: string;
  readonly database: number;
  private opening?: Promise<string>;
  /** It connects and logs in, and then hands its socket to the pipeline. */
  private driver?: ReturnType<typeof newDriver>;
  private pipeline?: Pipeline;
  private login: Login = { user: '', password: '' };
  private isClosed = false;

  constructor(
    private readonly connection: Connection,
    private readonly timeoutMs: number,
  ) {
    const { host, port } = connection.primary ?? connection.replicas[0]!;
    this.name = `${host}:${port}`;
    this.database = Number(connection.database ?? 0);
  }

  /** Sends all of the commands before it waits for an answer. */
  async send(commands: Buffer, commandCount: number): Promise<void> {
    await this.info();
    return this.answerOf(() => this.pipeline!.send(commands, commandCount));
  }

  /** What the server said of itself as it was connected. Empty for a login that may not ask. */
  info(): Promise<string> {
    return (this.opening ??= this.open());
  }

  close(): void {
    this.isClosed = true;
    this.drop();
  }

  private drop(): void {
    if (this.pipeline) this.pipeline.close();
    else if (this.driver?.isOpen) this.driver.destroy();
  }

  private async open(): Promise<string> {
    if (!Number.isInteger(this.database)) {
      throw new InvalidJobError('A Redis database is a number, as in redis://host:6379/0.');
    }
    const endpoint = this.connection.primary ?? this.connection.replicas[0]!;
    return logIn(this.connection, endpoint, async (login, ca) => {
      if (this.isClosed) throw lostError(this.name);
      this.drop();
      this.login = login;
      const driver = (this.driver = newDriver(endpoint.host, endpoint.port, this.database, login, ca));
      // The commands that an error hits report it.
      driver.on('error', () => undefined);
      await this.answerOf(() => driver.connect());
      // A close while the socket was opening has missed it.
      if (this.isClosed) this.drop();
      const refused = (error: Error) =>
        /^(NOPERM|ERR unknown)/.test(error.message) ? '' : Promise.reject(error);
      const info = await this.answerOf(() => driver.info().catch(refused));
      if (!driver.isReady) throw lostError(this.name);
      // The library has no public way to send bytes. Its version is pinned for the sake of this call.
      this.pipeline = new Pipeline(driver._ejectSocket());
      return info;
    });
  }

  private async answerOf<T>(ask: () => Promise<T>): Promise<T> {
    let isSilent = false;
    const timer = setTimeout(() => ((isSilent = true), this.drop()), this.timeoutMs);
    try {
      return await ask();
    } catch (error) {
      if (!isSilent) throw this.explain(error as Error);
      throw new TransientError(
        `${this.name} did not answer in ${this.timeoutMs} ms. Look for a slow command on the server, check ` +
          'the connection\'s "tls", or raise "client_timeout_ms".',
      );
    } finally {
      clearTimeout(timer);
    }
  }

  private explain(error: NodeJS.ErrnoException): SailfanError {
    const { name } = this;
    if (error instanceof ErrorReply) {
      const [word = ''] = /^[A-Z]+/.exec(error.message) ?? [];
      if (word === 'WRONGPASS' || word === 'NOAUTH' || error.message.startsWith('ERR AUTH')) {
        return new LoginRefusedError(name, { ...this.login, user: this.login.user || 'default' });
      }
      if (error.message.startsWith('ERR DB index')) {
        return new SailfanError(`${name} has no database ${this.database}. Name a lower one.`);
      }
      if (error.message.startsWith('ERR max number of clients')) {
        return new TransientError(`${name} has no room for another client. Raise its maxclients.`);
      }
      const [wayOut, mayPass] = REFUSALS[word] ?? ['Its INFO errorstats and commandstats show which failed.'];
      return new (mayPass ? TransientError : SailfanError)(`${name} answered ${word}. ${wayOut}`);
    }
    if (error instanceof ConnectionTimeoutError) return unreachableError(name);
    if (/CERT|SIGNATURE|_TLS_|_SSL_/.test(error.code ?? '')) return certificateError(name, error.message);
    return networkError(error, name) ?? lostError(name);
  }
}

function newDriver(host: string, port: number, database: number, login: Login, ca: string[] | undefined) {
  const socket = { host, port, connectTimeout: CONNECT_TIMEOUT_MS, reconnectStrategy: false as const };
  return createClient({
    RESP: 2,
    socket: ca ? { ...socket, tls: true, ca, servername: isIP(host) ? undefined : host } : socket,
    username: login.user || undefined,
    password: login.password || undefined,
    database,
    disableClientInfo: true,
    // Its default is a timer for every command.
    commandOptions: { timeout: undefined },
  });
}
