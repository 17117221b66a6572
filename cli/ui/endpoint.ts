import * as z from 'zod/mini';
import type { Description } from '../../shared/aws/deployment.js';
import { InvalidJobError } from '../../shared/base/errors.js';
import type { Warehouse } from '../../shared/contracts/services.js';
import type { Backend } from '../backend/backend.js';
import type { KnownJobs } from './known-jobs.js';
import type { Tasks } from './tasks.js';

export interface Context extends Warehouse {
  readonly backend: Backend;
  /** As it was when the dashboard began. */
  readonly deployment?: Description;
  readonly knownJobs: KnownJobs;
  readonly tasks: Tasks;
}

/** One request of the dashboard. The browser's code takes its types from here. `left` fires if the user leaves. */
export type Endpoint<Input, Reply> = (input: Input, left: AbortSignal) => Promise<Reply>;

export function endpoint<Shape extends z.core.$ZodShape, Reply>(
  shape: Shape,
  answer: Endpoint<z.output<z.ZodMiniObject<Shape>>, Reply>,
): Endpoint<z.input<z.ZodMiniObject<Shape>>, Reply> {
  const schema = z.object(shape);
  return async (input, left) => {
    const parsed = schema.safeParse(input);
    if (parsed.success) return answer(parsed.data, left);
    const { path, message } = parsed.error.issues[0]!;
    throw new InvalidJobError(`The request's "${path.join('.')}" is not valid: ${message}.`);
  };
}

export const text = z.string();
export const optionalText = z.optional(z.string());

/** A whole number from 1, which an address gives as text. */
export function count(most: number): z.ZodMiniType<number, number> {
  const hint = `give a whole number from 1 to ${most}`;
  return z.pipe(z.coerce.number<number>(hint), z.int(hint).check(z.minimum(1, hint), z.maximum(most, hint)));
}
