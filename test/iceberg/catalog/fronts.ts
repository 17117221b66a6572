import { randomBytes } from 'node:crypto';
import { accessesOf, signerOf } from '../../machine/policy.js';
import { s3Error, type Fault, type ProxiedRequest, type Reply } from '../../store/fault-proxy.js';

// What hosted catalogs put in front of Iceberg's own code, which the rig's REST catalog does not have.

const json = (status: number, body: object): Reply => ({ status, body: JSON.stringify(body) });

/** Asks for OAuth2 tokens, and lends a key for S3 with each table, as Polaris does. */
export class OauthFront {
  secret = 'cl1ent/s3cret+#';
  tokenSeconds = 3600;
  /** Every token that it has given out. Only those in `valid` work. */
  readonly tokens: string[] = [];
  readonly valid = new Set<string>();
  loanMs = 3_600_000;
  /** Every key that it has lent is `lent-N`, with this secret and token. */
  readonly lent = { secret: 'lent-s3cret', token: 'lent-t0ken', count: 0 };

  readonly answer: Fault = async ({ url, headers, body }, forward) => {
    if (url.pathname.endsWith('/oauth/tokens')) return this.giveToken(new URLSearchParams(body.toString()));
    const token = headers.authorization?.replace('Bearer ', '') ?? '';
    if (!this.valid.has(token)) return json(401, { error: { message: `The token ${token} is not valid` } });
    const reply = await forward();
    if (headers['x-iceberg-access-delegation'] !== 'vended-credentials') return reply;
    const config = {
      's3.access-key-id': `lent-${++this.lent.count}`,
      's3.secret-access-key': this.lent.secret,
      's3.session-token': this.lent.token,
      's3.session-token-expires-at-ms': String(Date.now() + this.loanMs),
    };
    // The text is edited, since parsing it would round the snapshots' ids.
    const loan = `"storage-credentials":${JSON.stringify([{ prefix: 's3://', config }])},"metadata-location"`;
    return { ...reply, body: reply.body.toString().replace('"metadata-location"', loan) };
  };

  private giveToken(form: URLSearchParams): Reply {
    const { grant_type, client_id, client_secret } = Object.fromEntries(form);
    if (grant_type !== 'client_credentials' || client_id !== 'sailfan' || client_secret !== this.secret)
      return json(401, { error: 'invalid_client', error_description: `Wrong secret ${client_secret}` });
    const token = `t0ken-${randomBytes(8).toString('hex')}`;
    this.tokens.push(token);
    this.valid.add(token);
    return json(200, { access_token: token, token_type: 'bearer', expires_in: this.tokenSeconds });
  }
}

/** All that the policy of a key from Polaris allows. */
const LENT_ACTIONS = ['s3:GetObject', 's3:PutObject', 's3:DeleteObject', 's3:ListBucket'];

/** From "Supported Amazon S3 object-level API operations for S3 Tables". Nothing can be listed or deleted. */
const TABLE_BUCKET_OPERATIONS = [
  ...['GetObject', 'HeadObject', 'PutObject', 'CreateMultipartUpload', 'UploadPart', 'ListParts'],
  ...['CompleteMultipartUpload', 'AbortMultipartUpload'],
];

export function allowedByLentKey(request: ProxiedRequest): boolean {
  const call = { ...request, url: request.url.pathname + request.url.search };
  const actions = accessesOf(call, '').filter(({ action }) => action.startsWith('s3:'));
  return (
    !!signerOf(call).key?.startsWith('lent-') && actions.every(({ action }) => LENT_ACTIONS.includes(action))
  );
}

export function allowedByTableBucket({ operation }: ProxiedRequest): boolean {
  return TABLE_BUCKET_OPERATIONS.includes(operation);
}

/** Refuses the calls to a bucket that its rule does not allow, and lists them in `refused`. */
export function guardBuckets(
  rules: Record<string, (request: ProxiedRequest) => boolean>,
  refused: string[],
): Fault {
  return (request, forward) => {
    const rule = rules[request.url.pathname.split('/')[1]!];
    if (!rule || rule(request)) return forward();
    refused.push(`${request.operation} ${request.url.pathname}`);
    return s3Error(403, 'AccessDenied')(request, forward);
  };
}
