import { TransientError } from '../../base/errors.js';
import type { Connection } from '../../contracts/connection.js';
import type { Reader } from '../../contracts/job.js';
import type { Services } from '../../contracts/services.js';
import type { Source } from '../../contracts/source.js';

export type PlanServices = Omit<Services, 'store' | 'lake'> & Partial<Pick<Services, 'store'>>;

/** The planner's one open connection, so that planning stays within every limit on readers. */
export class Servers {
  private current?: { source: Source; reader: Reader; name: string; replica: number };
  private readonly answering = new Map<string, number>();

  constructor(private readonly services: PlanServices) {}

  /** Asks the first replica that answers, and tells `question` which one it is. */
  async ask<T>(
    reader: Reader,
    name: string,
    question: (source: Source, replica: number) => Promise<T>,
  ): Promise<T> {
    const connection = await this.services.connection(name);
    for (let tries = 1; ; tries++) {
      const replica = this.answering.get(name) ?? 0;
      try {
        return await question(await this.open(reader, name, connection, replica), replica);
      } catch (error) {
        if (!(error instanceof TransientError) || tries >= connection.replicas.length) throw error;
        await this.close();
        this.answering.set(name, (replica + 1) % connection.replicas.length);
      }
    }
  }

  async close(): Promise<void> {
    await this.current?.source.close();
    this.current = undefined;
  }

  private async open(reader: Reader, name: string, connection: Connection, replica: number): Promise<Source> {
    const { current } = this;
    if (current?.reader === reader && current.name === name && current.replica === replica) {
      return current.source;
    }
    await this.close();
    const source = await this.services.openSource({
      services: this.services,
      reader,
      connection,
      endpoint: connection.replicas[replica]!,
    });
    this.current = { source, reader, name, replica };
    return source;
  }
}
