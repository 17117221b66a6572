import * as z from 'zod/mini';
import { nearest, quotedList } from '../../base/nearest.js';

// Messages say what is expected and never repeat the value, which could be a password in the wrong place.

type Schema = z.ZodMiniType;

export const NUMBER_IN_QUOTES = /^\s*[-+]?\d+(\.\d+)?[Ll]?\s*$/;

export const descriptions = z.registry<{ description: string }>();

/** A key that may be left out, with the help that editors show for it. */
export function key<T extends Schema>(schema: T, description: string): z.ZodMiniOptional<T> {
  const optional = z.optional(schema);
  descriptions.add(optional, { description });
  return optional;
}

function normalized<T>(fromText: (text: string) => unknown, schema: z.ZodMiniType<T>): z.ZodMiniType<T> {
  return z.pipe(
    z.transform((value: unknown) => (typeof value === 'string' ? fromText(value) : value)),
    schema,
  );
}

function numeric(schema: z.ZodMiniType<number>) {
  return normalized((value) => (NUMBER_IN_QUOTES.test(value) ? parseFloat(value) : value), schema);
}

export const text = z.string('Must be text, in double quotes.');

export const flag = normalized(
  (value) => (/^(true|false)$/i.test(value.trim()) ? /true/i.test(value) : value),
  z.boolean('Must be true or false.'),
);

export const integer = numeric(z.int('Must be a whole number.'));

export function wholeNumber(least: number, most = 2 ** 31 - 1): z.ZodMiniType<number> {
  const error = `Must be a whole number from ${least} to ${most}.`;
  return numeric(z.int(error).check(z.gte(least, error), z.lte(most, error)));
}

export function numberWithin(least: number, most: number, error: string): z.ZodMiniType<number> {
  return numeric(z.number(error).check(z.gte(least, error), z.lte(most, error)));
}

/** One of some lower-case words, written in any case. */
export function choice<const T extends string>(...words: T[]): z.ZodMiniType<T> {
  return normalized(
    (value) => value.trim().toLowerCase(),
    z.enum(words, `Must be one of ${quotedList(words)}.`),
  );
}

export function list<T extends Schema>(item: T): z.ZodMiniArray<T> {
  return z.array(item, 'Must be a list, in square brackets.');
}

export function oneOrMany<T extends Schema>(
  item: T,
  error = 'Must be an object, or a list of objects.',
): z.ZodMiniUnion<readonly [T, z.ZodMiniArray<T>]> {
  return z.union([item, list(item)], error);
}

export const texts = oneOrMany(text, 'Must be text, or a list of texts.');

export function map<T extends Schema>(value: T): z.ZodMiniRecord<z.ZodMiniString<string>, T> {
  return z.record(z.string(), value, 'Must be an object, in braces.');
}

/** An object with no keys but these. The message for unknown keys has a line for each. */
export function object<T extends z.core.$ZodLooseShape>(shape: T): z.ZodMiniObject<T, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys
            .map((unknown) => `Unknown key. The nearest is "${nearest(unknown, Object.keys(shape))}".`)
            .join('\n')
        : 'Must be an object, in braces.',
  });
}

/** A BitSail key that would change the result in a way that sailfan lacks: only its default is accepted. */
export function onlyDefault(
  accepted: string,
  instead: string,
  pattern = new RegExp(`^${accepted}$`, 'i'),
): z.ZodMiniOptional<z.ZodMiniUnknown> {
  const isDefault = (value: unknown) =>
    pattern.test(typeof value === 'string' ? value : JSON.stringify(value));
  const error = `Only ${accepted} is supported. ${instead}`;
  return key(z.unknown().check(z.refine(isDefault, error)), error);
}

export const convertErrorColumnAsNull = onlyDefault(
  'false',
  'A value that cannot be converted makes its row dirty, and never becomes NULL. ' +
    'To allow such rows, set "dirty_records_count_threshold".',
);

/** A part of a job file: its keys, and the patterns of BitSail's keys that have no effect in it. */
export interface Section<T extends Schema = Schema> {
  readonly schema: T;
  readonly unusedKeys?: RegExp;
}

export function keyPattern(...globs: string[]): RegExp {
  return new RegExp(`^(${globs.join('|').replaceAll('*', '.*')})$`);
}

const UNUSED_ON_CONNECTORS = [
  'metric_tag_name',
  'hadoop_conf',
  'customized_hadoop_conf',
  'writable_extractor_type',
  'use_bitsail_type',
  'log_sample_interval',
  'connection_pool_*',
  'source_engine',
  'child_connector_type',
];

/** A reader's or writer's section. `unusedKeys` are globs of the BitSail keys that it accepts and ignores. */
export function connectorSection<T extends Schema>(schema: T, ...unusedKeys: string[]): Section<T> {
  return { schema, unusedKeys: keyPattern(...UNUSED_ON_CONNECTORS, ...unusedKeys) };
}
