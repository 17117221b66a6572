import type * as z from 'zod/mini';
import { isObject } from '../document.js';
import type { Site } from '../site.js';
import type { Section } from './values.js';

/** A part of a job file whose keys have the right types. */
export interface Checked<T> {
  readonly keys: T;
  readonly site: Site;
  /** False if faulty keys were set aside, so that what it seems to lack may only be misspelled. */
  readonly isWhole: boolean;
}

/** Reports the faulty keys and gives the others, so that those can be checked further in the same pass. */
export function checkSection<T extends z.ZodMiniType>(
  { schema, unusedKeys }: Section<T>,
  site: Site,
): Checked<z.output<T>> | undefined {
  if (!isObject(site.value)) return site.fault('Must be an object, in braces.');
  const given = { ...site.value };
  for (const key of Object.keys(given).filter((key) => unusedKeys?.test(key))) {
    site.at(key).markUnused();
    delete given[key];
  }

  const whole = schema.safeParse(given);
  if (whole.success) return { keys: whole.data, site, isWhole: true };
  for (const { path, message } of whole.error.issues.flatMap((issue) => faultsOf(issue, []))) {
    const faulty = site.at(...path);
    if (faulty.value === undefined) site.at(...path.slice(0, -1)).fault(`Needs "${String(path.at(-1))}".`);
    else faulty.fault(message);
    delete given[path[0] as string];
  }
  const rest = schema.safeParse(given);
  return rest.success ? { keys: rest.data, site, isWhole: false } : undefined;
}

interface Fault {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

function faultsOf(issue: z.core.$ZodIssue, parent: readonly PropertyKey[]): Fault[] {
  const path = [...parent, ...issue.path];
  if (issue.code === 'unrecognized_keys') {
    const messages = issue.message.split('\n');
    return issue.keys.map((key, index) => ({ path: [...path, key], message: messages[index]! }));
  }
  if (issue.code !== 'invalid_union') return [{ path, message: issue.message }];

  // The form that the author meant is the one whose faults lie inside the value.
  const forms = issue.errors.map((issues) => issues.flatMap((inner) => faultsOf(inner, path)));
  const meant = forms.find((faults) => faults.every((fault) => fault.path.length > path.length));
  return meant ?? [{ path, message: issue.message }];
}
