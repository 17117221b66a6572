import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LOOPBACK, onFreePort, startDaemon } from './daemon.js';
import { awsEnvironment } from './environment.js';
import { condaInstall } from './install.js';

export interface TestAws {
  readonly endpoint: string;
  /** The variables that point a child process at it. */
  readonly env: Record<string, string>;
  /** Creates an empty bucket and returns its name. */
  createBucket(): Promise<string>;
}

const LAUNCHER = fileURLToPath(new URL('moto-server.py', import.meta.url));

// conda-forge's moto depends on much that these services never import, and not all of it is built for Arm.
const MOTO_NEEDS = [
  ...['python=3.14', 'flask', 'flask-cors', 'boto3', 'xmltodict', 'responses', 'cryptography', 'pyyaml'],
  ...['pyparsing', 'joserfc', 'jsondiff', 'antlr4-python3-runtime', 'jsonpath-ng'],
];

let started: Promise<TestAws> | undefined;

/**
 * Points this process at moto, a stand-in for S3, Glue, Secrets Manager, Step Functions and EventBridge.
 * Each test file has one of its own, so names need only be unique within the file.
 */
export async function useAws(): Promise<TestAws> {
  const aws = await (started ??= startMoto());
  Object.assign(process.env, aws.env);
  return aws;
}

/** Starts another moto, with `env` added to its own variables, and leaves this process's variables alone. */
export async function startMoto(env: NodeJS.ProcessEnv = {}): Promise<TestAws> {
  const python = join(await condaInstall('moto-python', MOTO_NEEDS), 'bin', 'python');
  const moto = await condaInstall('moto', ['moto=5.1.22'], { platform: 'linux-64', noDeps: true });

  return onFreePort(async (port) => {
    const endpoint = `http://${LOOPBACK}:${port}`;
    await startDaemon(python, ['-s', LAUNCHER, String(port)], {
      env: { ...awsEnvironment(endpoint), PYTHONPATH: moto, MOTO_PORT: String(port), ...env },
      probe: () => request('GET', endpoint),
    });
    return {
      endpoint,
      env: awsEnvironment(endpoint),
      async createBucket() {
        const bucket = `test-${randomBytes(5).toString('hex')}`;
        await request('PUT', `${endpoint}/${bucket}`);
        return bucket;
      },
    };
  });
}

async function request(method: string, url: string): Promise<void> {
  const response = await fetch(url, { method });
  const body = await response.text();
  if (!response.ok) throw new Error(`moto answered ${method} ${url} with ${response.status}: ${body}`);
}
