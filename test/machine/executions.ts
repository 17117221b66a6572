import { randomUUID } from 'node:crypto';
import type { Synthesized } from '../infra/synth.js';
import { interpret, type Ended, type Interpreted } from './interpreter.js';

export interface TestExecution extends Interpreted {
  readonly arn: string;
  readonly input: unknown;
  /** Set once it has ended. */
  result?: Ended;
  /** Resolves when the rule for its status event, if one matches, has been served too. */
  readonly settled: Promise<Ended>;
}

/** Stands in for Step Functions and its status events. moto's interpreter swallows a Distributed Map's failures. */
export class Executions {
  private readonly all = new Map<string, TestExecution>();
  private readonly machineArn: string;
  private readonly rule: any;

  constructor(
    private readonly stack: Synthesized,
    private readonly invoke: (functionName: string, event: unknown) => Promise<any>,
  ) {
    this.rule = stack
      .all('Events::Rule')
      .map(({ Properties }) => Properties)
      .find(({ EventPattern }) => EventPattern?.source.includes('aws.states'));
    this.machineArn = this.rule.EventPattern.detail.stateMachineArn[0];
  }

  start(input: unknown, name: string = randomUUID()): TestExecution {
    const arn = `${this.machineArn.replace(':stateMachine:', ':execution:')}:${name}`;
    const known = this.all.get(arn);
    if (known) return known;
    const running = interpret(this.stack.definition, { arn, input }, this.invoke);
    const settled = running.ended.then(async (result) => {
      execution.result = result;
      if (this.rule.EventPattern.detail.status.includes(result.status)) {
        const detail = {
          executionArn: arn,
          status: result.status,
          startDate: +running.startedAt,
          input: JSON.stringify(input),
        };
        await this.invoke(this.rule.Targets[0].Arn.split(':').at(-1), { detail });
      }
      return result;
    });
    settled.catch(() => {});
    const execution: TestExecution = { ...running, arn, input, settled };
    this.all.set(arn, execution);
    return execution;
  }

  /** Answers a call of the Step Functions API. */
  answer(operation: string, request: any): object {
    if (operation === 'ListExecutions') {
      const listed = [...this.all.values()].map((each) => this.describe(each));
      return {
        executions: listed.filter(({ status }) => status === (request.statusFilter ?? status)).reverse(),
      };
    }
    if (operation === 'StartExecution')
      return this.describe(this.start(JSON.parse(request.input), request.name));
    const execution = this.all.get(request.executionArn)!;
    if (operation === 'DescribeExecution') return this.describe(execution);
    if (operation !== 'StopExecution') throw new Error(`The stand-in has no ${operation}.`);
    execution.stop();
    return { stopDate: Date.now() / 1000 };
  }

  stopAll(): void {
    for (const execution of this.all.values()) execution.stop();
  }

  private describe({ arn, startedAt, input, result }: TestExecution) {
    return {
      status: 'RUNNING',
      ...result,
      executionArn: arn,
      stateMachineArn: this.machineArn,
      name: arn.split(':').at(-1),
      startDate: +startedAt / 1000,
      input: JSON.stringify(input),
      output: result?.output && JSON.stringify(result.output),
    };
  }
}
