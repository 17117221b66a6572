import { devNull } from 'node:os';

/** Variables that send every AWS client to `endpoint` with dummy keys, and keep the CDK off the network. */
export function awsEnvironment(endpoint: string): Record<string, string> {
  return {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_REGION: 'us-east-1',
    AWS_DEFAULT_REGION: 'us-east-1',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    CDK_DISABLE_CLI_TELEMETRY: 'true',
    CDK_DISABLE_VERSION_CHECK: 'true',
    CDK_NOTICES: 'false',
  };
}

/** Replaces the developer's own AWS and sailfan settings, so that no test can reach a real account or source. */
export function isolateEnvironment(endpoint: string): void {
  for (const name of Object.keys(process.env)) {
    if (/^(AWS_|SAILFAN_CONNECTION_)/.test(name)) delete process.env[name];
  }
  Object.assign(process.env, awsEnvironment(endpoint));
}
