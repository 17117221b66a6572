import { once } from 'node:events';
import { createServer, request as forward, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { LOOPBACK } from '../rig/daemon.js';
import type { AwsRequest } from './policy.js';

export interface Answer {
  readonly status?: number;
  readonly headers?: Record<string, string>;
  /** Text is sent as it is, and anything else as JSON. */
  readonly body: unknown;
}

export interface Gateway {
  readonly endpoint: string;
  close(): void;
}

/** A loopback server in front of moto. It passes on each request to which `answer` gives undefined. */
export async function startGateway(
  moto: string,
  answer: (request: AwsRequest) => Promise<Answer | undefined>,
): Promise<Gateway> {
  const server = createServer({ keepAliveTimeout: 0 }, async (incoming, response) => {
    try {
      const { method, url, headers } = incoming;
      const request = { method: method!, url: url!, headers, body: await buffer(incoming) };
      const own = await answer(request);
      if (!own) return passOn(request, moto, response);
      response.writeHead(own.status ?? 200, own.headers);
      response.end(typeof own.body === 'string' ? own.body : JSON.stringify(own.body));
    } catch (error) {
      response.writeHead(400).end(JSON.stringify({ message: String(error) }));
    }
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  return {
    endpoint: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}

function passOn({ method, url, headers, body }: AwsRequest, moto: string, response: ServerResponse): void {
  const { expect: _expect, ...passed } = headers;
  // The path goes apart from the host, since parsing it as a URL would fold a key's dots.
  forward(moto, { method, path: url, headers: passed }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode!, reply.headers));
  })
    .on('error', () => response.destroy())
    .end(body);
}
