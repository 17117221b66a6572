import { SailfanError, TransientError } from '../base/errors.js';

// `server` is always `host:port`.

export const CONNECT_TIMEOUT_MS = 10_000;

const UNREACHABLE = new Set(['ETIMEDOUT', 'EHOSTUNREACH', 'ENETUNREACH', 'EADDRNOTAVAIL']);

/** Explains a failure of the network while connecting. Undefined if `error` is of another kind. */
export function networkError(error: unknown, server: string): SailfanError | undefined {
  const { code = '' } = error as NodeJS.ErrnoException;
  if (code === 'ENOTFOUND') {
    return new SailfanError(`The host of ${server} is unknown. Check its spelling, and this network's DNS.`);
  }
  if (code === 'EAI_AGAIN') {
    return new TransientError(`DNS gave no answer for ${server}. Check the host's name and the network.`);
  }
  if (code === 'ECONNREFUSED') {
    return new TransientError(
      `${server} refused the connection. Check the host and port, and that the server is running.`,
    );
  }
  if (UNREACHABLE.has(code)) return unreachableError(server);
  return code === 'ECONNRESET' || code === 'EPIPE' ? lostError(server) : tlsError(error, server);
}

/** Explains a failed TLS handshake. Undefined if `error` is of another kind. */
export function tlsError(error: unknown, server: string): SailfanError | undefined {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return /CERT|SIGNATURE|TLS|SSL/.test(code) ? certificateError(server, message) : undefined;
}

export function unreachableError(server: string): TransientError {
  return new TransientError(
    `${server} cannot be reached, or did not answer in ${CONNECT_TIMEOUT_MS / 1000} seconds. Check the host ` +
      'and port, and the routes, firewalls and security groups on the way.',
  );
}

export function lostError(server: string): TransientError {
  return new TransientError(
    `The connection to ${server} was lost. The server may have restarted or failed over, or ended the session.`,
  );
}

export function silenceError(server: string, timeoutSeconds: number): TransientError {
  return new TransientError(
    `${server} sent nothing for ${timeoutSeconds} seconds. Look for a lock or a slow query on the server, ` +
      'or raise "query_timeout_seconds".',
  );
}

/** `reason` is the TLS library's own message. */
export function certificateError(server: string, reason: string): SailfanError {
  return new SailfanError(
    `TLS with ${server} failed: ${reason.trim()}. Connect by a name that the server's certificate holds, and ` +
      'if its authority is a private one, give that as the connection\'s "ca".',
  );
}

export function noTlsError(server: string): SailfanError {
  return new SailfanError(
    `${server} does not offer TLS. Turn it on there, or, on a network that you trust, set the connection's "tls" to "off".`,
  );
}

/** Bytes that do not follow the protocol. Another try reads them afresh. */
export function corruptError(what: string): TransientError {
  return new TransientError(`The server's answer is corrupt: ${what}. Check any proxy on the way.`);
}
