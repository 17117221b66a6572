import { BlockList, isIP } from 'node:net';
import { rootCertificates } from 'node:tls';
import type { TlsSettings } from '../contracts/connection.js';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopback(host: string): boolean {
  const family = isIP(host);
  return family === 0
    ? host.toLowerCase() === 'localhost'
    : LOOPBACK.check(host, family === 4 ? 'ipv4' : 'ipv6');
}

/**
 * The authorities to verify the server against, or undefined for a connection without TLS. The driver
 * must check the host's name too.
 */
export async function trustedAuthorities(tls: TlsSettings, host: string): Promise<string[] | undefined> {
  if (tls.mode === 'off' || (tls.mode === 'auto' && tls.ca === undefined && isLoopback(host)))
    return undefined;
  const { default: rds } = await import('aws-ssl-profiles');
  return [...rootCertificates, ...rds.ca, ...(tls.ca === undefined ? [] : [tls.ca])];
}
