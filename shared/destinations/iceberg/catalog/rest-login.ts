import { SailfanError, TransientError } from '../../../base/errors.js';
import { primaryOf, type Login } from '../../../contracts/connection.js';
import type { HttpRequest, Send } from './http.js';
import type { RestServer } from './rest-server.js';

export interface Authorization {
  /** All of the request's headers. */
  readonly headers: HttpRequest['headers'];
  /** What must be kept out of messages, should the server repeat it. */
  readonly secrets: readonly string[];
}

/** `isFresh` follows a refusal: the token may have been revoked, or the secret rotated. */
export type Authorizer = (request: HttpRequest, isFresh: boolean) => Promise<Authorization>;

interface Token {
  readonly value: string;
  readonly secrets: readonly string[];
  readonly renewAtMs: number;
}

const HEADER_VALUE = /^[\x21-\x7e]*$/;

/** Sends a bearer token: the login's own, or one that OAuth2 gives for a client's id and secret. */
export function tokenAuthorizer(server: RestServer, defaultTokenUrl: string, send: Send): Authorizer {
  const url = new URL(server.catalog.tokenUrl ?? defaultTokenUrl);
  let token: Token | undefined;
  /** Calls that need a token at the same time wait for one request. */
  let pending: Promise<Token> | undefined;

  async function obtain(fresh: boolean): Promise<Token> {
    const login = await server.login(primaryOf(server), { fresh });
    if (!login.user) return { value: login.password.trim(), secrets: [], renewAtMs: Infinity };
    const body = new URLSearchParams({
      grant_type: 'client_credentials',
      client_id: login.user,
      client_secret: login.password,
      scope: server.catalog.scope ?? 'catalog',
    }).toString();
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    const reply = await send({ method: 'POST', url, headers, body });
    const answer = tokenAnswerOf(reply.body);
    if (reply.status === 200 && typeof answer.access_token === 'string') {
      const lifeMs = Number(answer.expires_in ?? Infinity) * 1000;
      return { value: answer.access_token, secrets: [login.password], renewAtMs: Date.now() + lifeMs * 0.8 };
    }
    if (reply.status >= 500 || reply.status === 429)
      throw new TransientError(
        `${url.host} answered ${reply.status} when asked for a token. Try again later.`,
      );
    if (!fresh) return obtain(true);
    throw tokenRefused(url, login, reply.status, answer.error);
  }

  return async ({ headers }, isFresh) => {
    if (!token || isFresh || Date.now() >= token.renewAtMs)
      token = await (pending ??= obtain(isFresh).finally(() => (pending = undefined)));
    if (!HEADER_VALUE.test(token.value))
      throw new SailfanError("The catalog's token has a space or another character that no token may hold.");
    return {
      headers: token.value ? { ...headers, authorization: `Bearer ${token.value}` } : headers,
      secrets: [token.value, ...token.secrets],
    };
  };
}

function tokenAnswerOf(body: string): { access_token?: unknown; expires_in?: unknown; error?: unknown } {
  try {
    return (JSON.parse(body) as object | null) ?? {};
  } catch {
    return {};
  }
}

/** Only one of OAuth2's own codes is quoted, since a server may repeat the request in its description. */
function tokenRefused(url: URL, { user }: Login, status: number, code: unknown): SailfanError {
  const isStandard = typeof code === 'string' && /^(invalid|unauthorized|unsupported)_[a-z_]+$/.test(code);
  return new SailfanError(
    `${url.host} gave no token to the client "${user}" (${isStandard ? code : `HTTP ${status}`}). Check the client's ` +
      'id and secret, the scope (Polaris needs PRINCIPAL_ROLE:ALL), and the token URL if tokens come from elsewhere.',
  );
}
