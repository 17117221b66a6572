import { InvalidJobError } from '../../shared/base/errors.js';
import { bindJob } from '../../shared/job/bind.js';
import { parseJobFile } from '../../shared/job/job-file.js';
import { CONNECTORS } from '../../shared/registry.js';

export const AT = new Date('2026-03-01T05:20:00Z');

/** A small valid job with some keys changed. `undefined` removes a key. */
export function jobText({ common, reader, writer, ...rest }: any = {}) {
  const job = {
    common,
    reader: { class: 'mysql', connection: 'shop', table_name: 'orders', ...reader },
    writer: { class: 'hive', db_name: 'lake', table_name: 'orders', ...writer },
    ...rest,
  };
  return JSON.stringify({ job }, null, 2);
}

export function parse(job: any) {
  return parseJobFile(typeof job === 'string' ? job : jobText(job), CONNECTORS, { fileName: 'orders.json' });
}

export function bind(job: any, options: any = {}) {
  return bindJob(parse(job), { at: AT, ...options });
}

export const readerOf = (reader: any, options?: any) => bind({ reader }, options).job.readers[0]!;
export const writerOf = (writer: any, options?: any) => bind({ writer }, options).job.writers[0]!;

/** The message with which `act` is refused. */
export function refusal(act: () => unknown): string {
  try {
    act();
  } catch (error) {
    if (error instanceof InvalidJobError) return error.message;
    throw error;
  }
  throw new Error('It was accepted.');
}
