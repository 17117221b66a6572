import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import validateDefinition from 'asl-validator';
import { Stack, Token } from 'aws-cdk-lib';
import { CfnDBCluster } from 'aws-cdk-lib/aws-rds';
import { AwsSolutionsChecks } from 'cdk-nag';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { environments } from '../../infra/environments.js';
import { Sailfan } from '../../infra/index.js';
import { readSettings } from '../../shared/aws/settings.js';
import { readJobFile } from '../../shared/job/job-file.js';
import { CONNECTORS } from '../../shared/registry.js';
import { statesOf } from '../machine/interpreter.js';
import { isAllowed } from '../machine/policy.js';
import { cfnLint } from './cfn-lint.js';
import { createApp, synthesize, Synthesized, testEnvironment } from './synth.js';

const KEY = 'arn:aws:kms:us-east-1:222222222222:key/0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f';

const app = createApp();
let stacks: Record<'dev' | 'prod' | 'governed', Synthesized>;

beforeAll(() => {
  const governed = {
    ...environments.prod!,
    network: {
      vpcId: 'vpc-00000001',
      subnetIds: ['subnet-00000001'],
      securityGroupIds: ['sg-00000001'],
      endpoints: [],
    },
    lake: {
      ...{ databases: ['lake'], existingBucket: 'our-lake', prefix: 'raw/sql', keyArn: KEY },
      lakeFormation: { registeredLocationArn: 'arn:aws:s3:::our-lake/raw' },
    },
    alerts: { topicArn: 'arn:aws:sns:us-east-1:222222222222:pager' },
  };
  const own = new Stack(app, 'own');
  const cluster = new CfnDBCluster(own, 'Cluster', { engine: 'aurora-postgresql' });
  const { account: _account, region: _region, ...props } = testEnvironment({}, { schedules: 'none' });
  const shop = {
    host: cluster.attrEndpointAddress,
    port: Token.asNumber(cluster.getAtt('Endpoint.Port')),
    iam: { user: 'sailfan', resourceId: cluster.attrDbClusterResourceId },
  };
  new Sailfan(own, 'Copy', { ...props, name: 'own', connections: { shop } });
  stacks = synthesize({ dev: environments.dev!, prod: environments.prod!, governed }, app);
});

const nag = (stackId: string) =>
  new AwsSolutionsChecks()
    .validateScope(app.node.findChild(stackId))
    .violations.map(({ ruleName }) => ruleName);

describe("the construct in an app of one's own", () => {
  it('hands the functions the values that CloudFormation works out', () => {
    const own = new Synthesized(app.outdir, 'own');
    const variables = Object.entries<string>(own.functions.lane!.Properties.Environment.Variables);
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const [name, value] of variables)
      vi.stubEnv(name, { 'Endpoint.Address': 'db.internal', 'Endpoint.Port': '5432' }[value] ?? value);
    vi.stubEnv('SAILFAN_LAYER', own.layerFolder);

    const { connections, warehouse } = readSettings();

    expect(connections.shop!.replicas).toEqual([{ host: 'db.internal', port: 5432 }]);
    expect(warehouse).toBe(`s3://${own.all('S3::Bucket')[0]!.id}`);
  });
});

describe('the sample environments', () => {
  it('pass cdk-nag, which finds fault with a bare database', () => {
    expect(Object.keys(stacks).flatMap((name) => nag(`sailfan-${name}`))).toEqual([]);
    expect(nag('own')).toContain('AwsSolutions-RDS2');
  });

  it('look nothing up', () => {
    expect(JSON.parse(readFileSync(join(app.outdir, 'manifest.json'), 'utf8')).missing).toBeUndefined();
  });

  it('pass cfn-lint', async () => {
    const findings = await cfnLint(Object.values(stacks).map(({ file }) => file));
    // The CDK states dependencies that a reference already implies.
    expect(findings.filter((finding) => !finding.startsWith('W3005 '))).toEqual([]);
  });

  it('schedule the nightly job in prod alone, in its zone and with a dead-letter queue', () => {
    const [queue] = stacks.prod.all('SQS::Queue');
    expect(stacks.dev.all('Scheduler::Schedule')).toEqual([]);
    expect(stacks.prod.all('Scheduler::Schedule')).toMatchObject([
      {
        Properties: {
          ScheduleExpression: 'cron(0 2 * * ? *)',
          ScheduleExpressionTimezone: 'Europe/Berlin',
          Target: { DeadLetterConfig: { Arn: expect.stringContaining(queue!.id) } },
        },
      },
    ]);
  });

  it('start nothing before the network and the right to start lanes are there', () => {
    const { prod } = stacks;
    const needed = [
      ...['EC2::VPCEndpoint', 'EC2::SecurityGroupIngress'].flatMap((type) => prod.all(type)),
      prod.all('IAM::Policy').find(({ id }) => id.includes('DistributedMap'))!,
    ].map(({ id }) => id);
    expect(prod.all('Scheduler::Schedule')[0]!.DependsOn).toEqual(expect.arrayContaining(needed));
  });

  it('ring for a failed run whose metric arrives minutes late', () => {
    const { Properties } = stacks.prod.all('CloudWatch::Alarm').find(({ id }) => id.includes('runfailed'))!;
    expect(Properties).toMatchObject({ DatapointsToAlarm: 1, EvaluationPeriods: 10 });
  });

  it('keep the lake, its key and the mask key when the stack is destroyed', () => {
    const kept = ['S3::Bucket', 'KMS::Key', 'SecretsManager::Secret'].flatMap((type) =>
      stacks.prod.all(type),
    );
    expect(kept.map(({ DeletionPolicy }) => DeletionPolicy)).toEqual(['Retain', 'Retain', 'Retain']);
    expect(kept[0]!.Properties.LifecycleConfiguration.Rules).toEqual([
      { Status: 'Enabled', AbortIncompleteMultipartUpload: { DaysAfterInitiation: 7 } },
      { Status: 'Enabled', Prefix: '.sailfan/parts/', ExpirationInDays: 14 },
      { Status: 'Enabled', Prefix: '.sailfan/printed/', ExpirationInDays: 14 },
    ]);
  });

  it('send every alarm, and every event with an alert, to the topic', () => {
    const [{ id: topic }] = stacks.prod.all('SNS::Topic');
    expect(
      stacks.prod
        .all('CloudWatch::Alarm')
        .map(({ Properties }) => [Properties.AlarmName, Properties.AlarmActions]),
    ).toEqual(['run-failed', 'dead-letters', 'job-overdue'].map((kind) => [`sailfan-prod-${kind}`, [topic]]));
    expect(stacks.prod.all('Events::Rule').map(({ Properties }) => Properties)).toContainEqual(
      expect.objectContaining({
        EventPattern: { source: ['sailfan'], detail: { environment: ['prod'], alert: [{ exists: true }] } },
        Targets: [expect.objectContaining({ Arn: topic, InputPath: '$.detail.alert' })],
      }),
    );
  });

  it('ship each job under its version', () => {
    const { version } = readJobFile('jobs/orders.json', CONNECTORS);
    expect(
      readJobFile(join(stacks.prod.layerFolder, 'sailfan', 'jobs', `${version}.json`), CONNECTORS).version,
    ).toBe(version);
  });
});

describe('the roles', () => {
  it('have no wildcard action and no managed policy', () => {
    for (const stack of Object.values(stacks)) {
      const roles = stack.all('IAM::Role').map(({ Properties }) => Properties);
      const policies = [
        ...roles.flatMap((role) => role.Policies ?? []),
        ...stack.all('IAM::Policy').map(({ Properties }) => Properties),
      ];
      const actions = policies.flatMap((policy) =>
        policy.PolicyDocument.Statement.flatMap(({ Action }: any) => Action),
      );
      expect(actions).toContain('states:StartExecution');
      expect(actions.filter((action) => action.includes('*'))).toEqual([]);
      expect(roles.filter((role) => role.ManagedPolicyArns)).toEqual([]);
    }
  });

  const login = 'arn:aws:rds-db:us-east-1:222222222222:dbuser:cluster-EXAMPLE0123456789ABCDEFGHI/sailfan';
  const committers = ['plan', 'finalize', 'cleanup', 'operations'];
  it.each([
    { action: 'rds-db:connect', resource: login, holders: ['plan', 'lane', 'snapshots', 'operations'] },
    {
      action: 's3:GetObject',
      resource: 'arn:aws:s3:::our-lake/raw/sql/lake/orders/a.parquet',
      holders: committers,
    },
    {
      action: 's3:DeleteObject',
      resource: 'arn:aws:s3:::our-lake/raw/sql/lake/orders/a.parquet',
      holders: committers,
    },
    { action: 's3:PutObject', resource: 'arn:aws:s3:::our-lake/raw/sql/other/orders/a.parquet', holders: [] },
    {
      action: 'glue:UpdateTable',
      resource: 'arn:aws:glue:us-east-1:222222222222:table/lake/orders',
      holders: committers,
    },
    { action: 'glue:GetTable', resource: 'arn:aws:glue:us-east-1:222222222222:table/hr/people', holders: [] },
    { action: 'ec2:DeleteNetworkInterface', resource: 'any', holders: [] },
  ])('let only $holders do $action on $resource', ({ holders, ...access }) => {
    const { governed } = stacks;
    expect(
      Object.keys(governed.functions).filter((name) => isAllowed(access, governed.statementsOf(name))),
    ).toEqual(holders);
  });

  it('call only services that have a VPC endpoint', () => {
    const { dev } = stacks;
    const actions = Object.keys(dev.functions).flatMap((name) =>
      dev.statementsOf(name).flatMap(({ Action }) => Action),
    );
    // Lambda, S3 and Secrets Manager make these calls on the functions' behalf.
    const indirect = ['ec2', 'logs', 'sqs', 'kms'];
    const services = new Set(
      actions.map((action) => action.split(':')[0]).filter((service) => !indirect.includes(service)),
    );
    const endpoints = dev
      .all('EC2::VPCEndpoint')
      .map(({ Properties }) => Properties.ServiceName.split('.').at(-1));
    expect(new Set(endpoints)).toEqual(services);
  });

  it('get their Lake Formation permissions where it governs the lake', () => {
    const granted = stacks.governed
      .all('LakeFormation::PrincipalPermissions')
      .map(({ Properties }) => Properties);
    const own = granted.filter(
      ({ Principal }) =>
        Principal.DataLakePrincipalIdentifier === stacks.governed.functions.finalize!.Properties.Role,
    );
    expect(own.flatMap(({ Resource }) => Object.keys(Resource))).toEqual([
      'Database',
      'Table',
      'DataLocation',
    ]);
    expect(stacks.governed.all('S3::Bucket')).toEqual([]);
  });
});

describe('the state machine', () => {
  it('is valid, and runs its lanes as Standard executions whose results are dropped', () => {
    const { definition } = stacks.prod;
    expect(validateDefinition(definition).errorsText()).toBe('');
    expect(Object.fromEntries(statesOf(definition)).Lanes).toMatchObject({
      ResultPath: null,
      ItemProcessor: { ProcessorConfig: { Mode: 'DISTRIBUTED', ExecutionType: 'STANDARD' } },
    });
  });

  it('retries each passing error of Lambda in every task, and never a wrong job', () => {
    const lambdas = [
      'Service',
      'AWSLambda',
      'SdkClient',
      'ClientExecutionTimeout',
      'TooManyRequests',
      'EC2Throttled',
      'ResourceNotReady',
      'ResourceConflict',
    ];
    const expected = [
      ...lambdas.map((kind) => `Lambda.${kind}Exception`),
      ...[
        'Lambda.Unknown',
        'Sandbox.Timedout',
        'Runtime.OutOfMemory',
        'Runtime.ExitError',
        'States.Timeout',
        'TransientError',
      ],
    ];
    const tasks = statesOf(stacks.prod.definition).filter(([, { Type }]) => Type === 'Task');
    const retried = tasks.map(([, { Retry }]) => Retry.flatMap(({ ErrorEquals }: any) => ErrorEquals).sort());
    expect(retried).toEqual(Array(8).fill(expected.sort()));
  });
});

describe('the bundle', () => {
  it("holds snappy's binary for Lambda's architecture", () => {
    const { functions, bundleFolder } = stacks.prod;
    expect(functions.lane!.Properties).toMatchObject({
      Architectures: ['arm64'],
      EphemeralStorage: { Size: 10_240 },
    });
    expect(
      existsSync(
        join(bundleFolder, 'node_modules/@napi-rs/snappy-linux-arm64-gnu/snappy.linux-arm64-gnu.node'),
      ),
    ).toBe(true);
  });

  it('starts a lane with no driver, no job parser and no client but that of S3', () => {
    const files = new Set(['lane.cjs']);
    const packages = new Set<string>();
    for (const file of files) {
      const code = readFileSync(join(stacks.prod.bundleFolder, file), 'utf8');
      for (const [, chunk] of code.matchAll(/^(?:\w+ \S+ = )?require\("\.\/(.*)"\);$/gm)) files.add(chunk!);
      for (const [, name] of code.matchAll(/^\/\/ .*node_modules\/((?:@[^/]+\/)?[^/]+)/gm))
        packages.add(name!);
    }
    expect(packages).toContain('@aws-lambda-powertools/logger');
    expect([...packages].filter((name) => /^(pg|mysql2|zod|luxon)$|client-(?!s3)/.test(name))).toEqual([]);
  });
});
