import { posix } from 'node:path';
import { unique } from '../base/collections.js';
import { InvalidJobError } from '../base/errors.js';
import { dayAt, escapeGlob, isPlain, plainStartOf } from './file-patterns.js';
import { listed } from './names.js';
import { FORMAT_FIELD, timeVariableOf, VARIABLE, type Variables } from './variables.js';

const S3_URL = /^s3[an]?:\/\/([a-z0-9][a-z0-9._-]{1,253}[a-z0-9])(?:\/(.*?))?\/*$/s;
const DAY_FIELDS = /yyyy|MM|dd/;

export interface PathKeys {
  readonly file_path?: string | readonly string[];
  readonly path_list?: string | readonly string[];
}

/** A reader's paths as the job file has them, before variables are filled in. */
export function writtenPaths({ file_path = [], path_list = [] }: PathKeys): string[] {
  return unique([file_path, listed(path_list)].flat().map((path) => path.trim())).filter(Boolean);
}

/** A job's path, with this run's variables filled in. A `*` in a variable's value is escaped, not a wildcard. */
export function patternOfRun(path: string, variables: Variables): string {
  return absolute(path.replace(VARIABLE, (variable) => escapeGlob(variables.valueOf(variable))));
}

/** The same for a path that names one folder or file. */
export function plainPathOf(path: string, variables: Variables, advice: string): string {
  const pattern = patternOfRun(path, variables);
  if (path.trim() !== '' && isPlain(pattern)) return plainStartOf(pattern);
  throw new InvalidJobError(`Name one folder or file, with no wildcard. ${advice}`);
}

/**
 * A pattern that matches a job's path at any run time: `logs/${date}/${hour}` becomes
 * `logs/${yyyy}-${MM}-${dd}/[0-9][0-9]`. `day` is the day that the path names in this run.
 */
export function patternOfAnyTime(path: string, variables: Variables): { pattern: string; day?: number } {
  const times = (path.match(VARIABLE) ?? []).flatMap((variable) => timeVariableOf(variable) ?? []);
  // Only the first date variable sets the day: another, such as the window's end, may fall on the next one.
  const lead = times.find(({ format }) => DAY_FIELDS.test(format))?.name;
  const pattern = path.replace(VARIABLE, (variable) => {
    const value = variables.valueOf(variable);
    const time = timeVariableOf(variable);
    if (!time) return escapeGlob(value);
    return time.format.replace(FORMAT_FIELD, (field) =>
      time.name === lead && DAY_FIELDS.test(field) ? `\${${field}}` : '[0-9]'.repeat(field.length),
    );
  });
  const day = lead === undefined ? undefined : dayAt(Date.parse(variables.valueOf(`\${${lead}:yyyy-MM-dd}`)));
  return { pattern: absolute(pattern), day };
}

function absolute(pattern: string): string {
  const [, bucket, key] = S3_URL.exec(pattern) ?? [];
  if (bucket) return key ? `s3://${bucket}/${key}` : `s3://${bucket}`;
  const path = pattern.replace(/^file:(\/\/)?(?=\/)/i, '');
  const [, scheme] = /^([a-z][a-z0-9+.-]+):\//i.exec(path) ?? [];
  if (scheme === undefined) return posix.resolve(escapeGlob(process.cwd()), path);
  if (/^s3/i.test(scheme)) throw new InvalidJobError('Write it as s3://my-bucket/folder/*.csv.');
  const copy = /hdfs|viewfs/i.test(scheme) ? ', with `hadoop distcp`, or mount HDFS by its NFS gateway' : '';
  throw new InvalidJobError(
    `${scheme}:// is not supported. The nearest is a directory or s3://bucket/folder: copy the files there${copy}.`,
  );
}

/** The file's or folder's own name, for a writer that gives none. */
export function tableNameOf(base: string): string {
  return /([\p{L}\p{N}][^/.]*)[^/]*$/u.exec(base)?.[1] ?? 'files';
}
