import type { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SailfanError } from '../base/errors.js';
import { callAws, clientSettings, DEFAULT_RETRY_POLICY } from '../store/aws-calls.js';

const advise = () =>
  'Check that this is the whole ARN, and name the secret\'s KMS key in "secretKeyArn" if it has one of its own.';

/** Reads secrets once for each process, and again when asked for a fresh one. */
export class Secrets {
  private client?: SecretsManagerClient;
  private readonly known = new Map<string, string>();

  async text(arn: string, { fresh = false } = {}): Promise<string> {
    const known = this.known.get(arn);
    if (known !== undefined && !fresh) return known;

    const { GetSecretValueCommand, SecretsManagerClient } = await import('@aws-sdk/client-secrets-manager');
    const client = (this.client ??= new SecretsManagerClient(clientSettings(DEFAULT_RETRY_POLICY)));
    const call = {
      service: 'Secrets Manager',
      action: 'secretsmanager:GetSecretValue',
      subject: arn,
      advise,
    };
    const { SecretString } = await callAws(call, DEFAULT_RETRY_POLICY, () =>
      client.send(new GetSecretValueCommand({ SecretId: arn })),
    );
    if (!SecretString) throw new SailfanError(`The secret ${arn} holds no text. Store it as a string.`);
    this.known.set(arn, SecretString);
    return SecretString;
  }
}
