import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { Sha256 } from '@smithy/core/checksum';
import { SignatureV4 } from '@smithy/signature-v4';
import { SailfanError } from '../../../base/errors.js';
import type { Authorizer } from './rest-login.js';

/** Signs requests with this process's AWS credentials. */
export function sigv4Authorizer(
  { service, region = process.env.AWS_REGION }: { service: string; region?: string },
  now: () => number = Date.now,
): Authorizer {
  if (!region)
    throw new SailfanError("Signing needs a Region. Set AWS_REGION, or add region= to the catalog's URL.");
  const provider = defaultProvider();
  const credentials = () =>
    provider().catch((cause: unknown) => {
      throw new SailfanError(
        'No AWS credentials work here. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run ' +
          '`aws sso login`.',
        { cause },
      );
    });
  const signer = new SignatureV4({ service, region, credentials, sha256: Sha256 });

  return async ({ method, url, headers, body }) => {
    const { protocol, hostname, host, pathname: path, searchParams } = url;
    const query = Object.fromEntries(searchParams);
    const request = { method, protocol, hostname, path, query, headers: { ...headers, host }, body };
    const signed = await signer.sign(request, { signingDate: new Date(now()) });
    return { headers: signed.headers, secrets: [signed.headers['x-amz-security-token'] ?? ''] };
  };
}
