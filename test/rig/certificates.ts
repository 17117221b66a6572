import { join } from 'node:path';
import { aptProgram, run } from './install.js';

export interface Certificates {
  readonly caFile: string;
  readonly certFile: string;
  readonly keyFile: string;
}

/** Writes a new authority into `folder`, and a certificate from it for `localhost` and 127.0.0.1. */
export async function createCertificates(folder: string): Promise<Certificates> {
  const openssl = await aptProgram('openssl');
  const issue = (name: string, subject: string, args: string[]) => {
    const request = `req -x509 -newkey rsa:2048 -nodes -days 30 -keyout ${name}.key -out ${name}.pem`;
    return run(openssl, [...request.split(' '), '-subj', `/CN=${subject}`, ...args], { cwd: folder });
  };

  await issue('ca', 'sailfan test authority', []);
  await issue('server', 'localhost', [
    ...['-CA', 'ca.pem', '-CAkey', 'ca.key'],
    ...['-addext', 'basicConstraints=critical,CA:FALSE'],
    ...['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'],
  ]);
  return {
    caFile: join(folder, 'ca.pem'),
    certFile: join(folder, 'server.pem'),
    keyFile: join(folder, 'server.key'),
  };
}
