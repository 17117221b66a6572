import { once } from 'node:events';
import {
  createServer,
  request as httpRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
} from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

export interface ProxiedRequest {
  /** As the API reference names it: `UploadPart`, `BatchGetPartition`. */
  readonly operation: string;
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

export interface Reply {
  readonly status: number;
  readonly headers?: IncomingHttpHeaders;
  readonly body: string | Buffer;
  /** Sends half of the body, and then closes the connection or falls silent. */
  readonly breaks?: 'closed' | 'silent';
}

/** Answers in the server's place. `forward` asks the server, and `'drop'` closes the connection with no reply. */
export type Fault = (
  request: ProxiedRequest,
  forward: (changes?: Partial<ProxiedRequest>) => Promise<Reply>,
) => Reply | 'drop' | Promise<Reply | 'drop'>;

export interface FaultProxy {
  readonly endpoint: string;
  readonly requests: ProxiedRequest[];
  requestsOf(operation: string): ProxiedRequest[];
  /** Meets the next requests of an operation, or of any with `'*'`. Faults for one operation take turns. */
  inject(operation: string, fault: Fault, times?: number): void;
  /** Forgets the faults and the requests. */
  reset(): void;
  close(): void;
}

export function s3Error(status: number, code: string, message = code): Fault {
  return () => ({ status, body: `<Error><Code>${code}</Code><Message>${message}</Message></Error>` });
}

export function glueError(type: string, message = type, status = 400): Fault {
  return () => ({ status, body: JSON.stringify({ __type: type, Message: message }) });
}

/** The server acts, but the client never hears. */
export const loseReply: Fault = (_request, forward) => forward().then(() => 'drop');
export const staySilent: Fault = () => new Promise(() => {});

function operationOf({ method, headers }: IncomingMessage, { searchParams: query }: URL): string {
  const target = headers['x-amz-target'];
  if (target) return String(target).split('.').at(-1)!;
  if (query.has('x-id')) return query.get('x-id')!;
  if (query.has('uploads')) return method === 'GET' ? 'ListMultipartUploads' : 'CreateMultipartUpload';
  if (query.has('uploadId')) return 'CompleteMultipartUpload';
  if (query.has('delete')) return 'DeleteObjects';
  if (query.has('list-type')) return 'ListObjectsV2';
  return method === 'HEAD' ? 'HeadObject' : method!;
}

async function send({ method, url, headers, body }: ProxiedRequest): Promise<Reply> {
  const outgoing = httpRequest(url, {
    method,
    headers: { ...headers, 'content-length': body.length },
    agent: false,
  });
  const [response] = (await once(outgoing.end(body), 'response')) as [IncomingMessage];
  return { status: response.statusCode!, headers: response.headers, body: await buffer(response) };
}

/** Stands on loopback in front of an S3 and Glue stand-in, to do what the real ones do and it does not. */
export async function startFaultProxy(upstream: string): Promise<FaultProxy> {
  const requests: ProxiedRequest[] = [];
  const faults: { operation: string; fault: Fault; times: number }[] = [];

  async function answer(incoming: IncomingMessage) {
    const url = new URL(upstream + incoming.url);
    const { method = 'GET', headers } = incoming;
    const request = {
      operation: operationOf(incoming, url),
      method,
      url,
      headers,
      body: await buffer(incoming),
    };
    requests.push(request);
    const due = faults.find(
      ({ operation, times }) => times > 0 && [request.operation, '*'].includes(operation),
    );
    if (!due) return send(request);
    due.times--;
    return due.fault(request, (changes) => send({ ...request, ...changes }));
  }

  const server = createServer(async (incoming, response) => {
    const reply = await answer(incoming).catch(() => 'drop' as const);
    if (reply === 'drop') return void response.destroy();
    const body = Buffer.from(reply.body);
    const { 'transfer-encoding': _encoding, connection: _connection, ...headers } = reply.headers ?? {};
    if (incoming.method !== 'HEAD') headers['content-length'] = String(body.length);
    response.writeHead(reply.status, headers);
    if (!reply.breaks) response.end(body);
    else
      response.write(
        body.subarray(0, body.length / 2),
        () => reply.breaks === 'closed' && response.destroy(),
      );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    requestsOf: (operation) => requests.filter((request) => request.operation === operation),
    inject: (operation, fault, times = 1) => void faults.push({ operation, fault, times }),
    reset() {
      requests.length = faults.length = 0;
    },
    close() {
      server.close().closeAllConnections();
    },
  };
}
