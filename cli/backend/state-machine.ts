import {
  DescribeExecutionCommand,
  paginateListExecutions,
  SFNClient,
  StartExecutionCommand,
  StopExecutionCommand,
} from '@aws-sdk/client-sfn';
import pMap from 'p-map';
import type { Execution, ExecutionInput } from '../../shared/aws/deployment.js';
import { SailfanError, type Failure } from '../../shared/base/errors.js';

/** The executions of a deployment's state machine. */
export class StateMachine {
  // A run may be watched for hours, and must outlast a few bad seconds of the network.
  private readonly client = new SFNClient({ maxAttempts: 8 });

  constructor(private readonly stateMachineArn: string) {}

  /** The name makes a request that is sent twice start one execution. */
  async start(name: string, input: ExecutionInput): Promise<Execution> {
    const { stateMachineArn } = this;
    const command = new StartExecutionCommand({ stateMachineArn, name, input: JSON.stringify(input) });
    const { executionArn } = await explained('StartExecution', this.client.send(command));
    return (await this.describe(executionArn!)).execution;
  }

  /** `failure` is set once the execution has ended in any way but success. */
  async describe(arn: string): Promise<{ execution: Execution; state: string; failure?: Failure }> {
    const command = new DescribeExecutionCommand({ executionArn: arn });
    const { status, startDate, input, error, cause } = await explained(
      'DescribeExecution',
      this.client.send(command),
    );
    const hasFailed = status !== 'RUNNING' && status !== 'SUCCEEDED';
    return {
      execution: { arn, startedAt: startDate!.toISOString(), input: input && JSON.parse(input) },
      state: status!,
      failure: hasFailed
        ? { name: error ?? 'SailfanError', message: cause ?? `The execution ended as ${status}.` }
        : undefined,
    };
  }

  async running(): Promise<Execution[]> {
    const arns: string[] = [];
    const { client, stateMachineArn } = this;
    const list = async () => {
      for await (const page of paginateListExecutions(
        { client },
        { stateMachineArn, statusFilter: 'RUNNING' },
      )) {
        arns.push(...page.executions!.map(({ executionArn }) => executionArn!));
      }
    };
    await explained('ListExecutions', list());
    return pMap(arns, async (arn) => (await this.describe(arn)).execution, { concurrency: 8 });
  }

  async stop({ arn }: Execution, cause: string): Promise<void> {
    await explained(
      'StopExecution',
      this.client.send(new StopExecutionCommand({ executionArn: arn, cause })),
    );
  }
}

function explained<T>(action: string, call: Promise<T>): Promise<T> {
  return call.catch((cause: Error) => {
    throw new SailfanError(
      `Step Functions failed ${action}: ${cause.message} Check the network, and that you may call states:${action}.`,
      { cause },
    );
  });
}
