import type { SourceKind } from '../../contracts/job.js';
import type { JobParts } from '../parts.js';
import { ISO_TEXT } from '../schema/common.js';

const READ_TEXT: readonly SourceKind[] = ['file', 'kafka'];

/** `common.column` tells how to read text. In a job that reads none, it would ask for a change that is never made. */
export function checkTextFormats({ common, readers }: JobParts): void {
  const kinds = readers.map(({ connector }) => connector.kind).filter((kind) => READ_TEXT.includes(kind));
  const { datetimeFormat, dateFormat, extraFormats, encoding = 'UTF-8' } = common.keys.column ?? {};
  const site = common.site.at('column');
  if (!/^utf-?8$/i.test(encoding) && (kinds.length === 0 || kinds.includes('kafka'))) {
    site.at('encoding').fault('Only UTF-8 is supported, unless the job reads files.');
  }
  if (kinds.length > 0) return;
  for (const [name, written, usual] of [
    ['datetimeFormat', datetimeFormat, 'yyyy-MM-dd HH:mm:ss'],
    ['dateFormat', dateFormat, 'yyyy-MM-dd'],
    ['extraFormats', extraFormats, 'an empty list'],
  ] as const) {
    if (!written?.length || written === usual) continue;
    site.at(name).fault(`Only ${usual} is supported, unless the job reads files or messages. ${ISO_TEXT}`);
  }
}
