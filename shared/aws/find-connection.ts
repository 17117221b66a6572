import { InvalidJobError } from '../base/errors.js';
import { someOf } from '../base/wording.js';

export function findConnection<T>(
  name: string,
  { connections, environment }: { connections: Readonly<Record<string, T>>; environment: string },
): T {
  if (Object.hasOwn(connections, name)) return connections[name]!;
  throw new InvalidJobError(
    `The environment "${environment}" has no connection "${name}". It has: ` +
      `${someOf(Object.keys(connections), 20) || 'none'}. Add it to the environment's "connections" and deploy.`,
  );
}
