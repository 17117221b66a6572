import type { JobParts } from '../parts.js';
import { ISO_TEXT } from '../schema/common.js';

/** `common.column` says how to parse text. A job that parses none may not set it, since it would be silently ignored. */
export function checkTextFormats({ common, readers }: JobParts): void {
  const encodings = readers.flatMap(({ connector }) => connector.readsText ?? []);
  const { datetimeFormat, dateFormat, extraFormats, encoding = 'UTF-8' } = common.keys.column ?? {};
  const site = common.site.at('column');
  if (!/^utf-?8$/i.test(encoding) && (encodings.length === 0 || encodings.includes('utf-8'))) {
    site.at('encoding').fault('Only UTF-8 is supported, unless the job reads files.');
  }
  if (encodings.length > 0) return;
  for (const [name, written, usual] of [
    ['datetimeFormat', datetimeFormat, 'yyyy-MM-dd HH:mm:ss'],
    ['dateFormat', dateFormat, 'yyyy-MM-dd'],
    ['extraFormats', extraFormats, 'an empty list'],
  ] as const) {
    if (!written?.length || written === usual) continue;
    site.at(name).fault(`Only ${usual} is supported, unless the job reads files or messages. ${ISO_TEXT}`);
  }
}
