import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { rootCertificates } from 'node:tls';
import { TransientError } from '../../../base/errors.js';
import { lostError, networkError } from '../../../net/errors.js';

export interface HttpRequest {
  readonly method: 'GET' | 'POST';
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
}

export interface HttpReply {
  readonly status: number;
  readonly body: string;
}

export type Send = (request: HttpRequest) => Promise<HttpReply>;

/** Sends each request once. It follows no redirect, which could carry a login to another host. */
export function httpSender(ca: string | undefined, silenceMs: number): Send {
  const trust = ca === undefined ? {} : { ca: [...rootCertificates, ca] };
  return async ({ method, url, headers, body }) => {
    const isTls = url.protocol === 'https:';
    const server = `${url.hostname}:${url.port || (isTls ? 443 : 80)}`;
    let isConnected = false;
    try {
      return await new Promise<HttpReply>((resolve, reject) => {
        const read = (reply: IncomingMessage) =>
          void text(reply).then((answer) => resolve({ status: reply.statusCode!, body: answer }), reject);
        const options = { method, headers, timeout: silenceMs, ...trust };
        const request = (isTls ? httpsRequest : httpRequest)(url, options, read);
        request.on('socket', (socket) => {
          isConnected = request.reusedSocket;
          if (!isConnected) socket.once(isTls ? 'secureConnect' : 'connect', () => (isConnected = true));
        });
        request.on('timeout', () =>
          request.destroy(
            new TransientError(
              `${server} sent nothing for ${silenceMs / 1000} seconds. Check the routes and firewalls on the way.`,
            ),
          ),
        );
        request.on('error', reject).end(body);
      });
    } catch (error) {
      if (error instanceof TransientError) throw error;
      // Once connected, the server may have had the request, so not even a fault of TLS is final.
      throw (isConnected ? undefined : networkError(error, server)) ?? lostError(server);
    }
  };
}
