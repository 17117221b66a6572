import type { Actions } from '../cli/ui/actions.js';
import type { Queries } from '../cli/ui/queries.js';
import type { Failure } from '../shared/base/errors.js';

export type QueryName = keyof Queries;
export type QueryInput<Name extends QueryName> = Parameters<Queries[Name]>[0];
export type Reply<Name extends QueryName> = Awaited<ReturnType<Queries[Name]>>;

const TOKEN = 'token';

/**
 * Moves the token from the address to this origin's storage, so that every tab has it and no address that is
 * copied does. It tells whether there was one.
 */
export function takeToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get(TOKEN);
  if (token === null) return false;
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, '', location.pathname + location.search);
  return true;
}

export function searchOf(values: object): string {
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  const search = new URLSearchParams(given as [string, string][]).toString();
  return search && `?${search}`;
}

async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(`/api/${path}`, { ...init, headers }).catch((cause: unknown) => {
    throw new Error(
      '`sailfan ui` does not answer. If it has ended, start it again and open the new address.',
      { cause },
    );
  });
  if (response.ok) return response;
  throw Object.assign(new Error(), (await response.json()) as Failure);
}

export async function ask<Name extends QueryName>(
  name: Name,
  input: QueryInput<Name>,
  signal?: AbortSignal,
): Promise<Reply<Name>> {
  return (await (await request(name + searchOf(input), { signal })).json()) as Reply<Name>;
}

export async function act<Name extends keyof Actions>(
  name: Name,
  input: Parameters<Actions[Name]>[0],
): Promise<Awaited<ReturnType<Actions[Name]>>> {
  const response = await request(name, { method: 'POST', body: JSON.stringify(input) });
  return (await response.json()) as Awaited<ReturnType<Actions[Name]>>;
}

/** Uses `fetch`, since a plain link could not send the token or show an error. */
export async function downloadDirtyRows(runId: string, table: string): Promise<void> {
  const response = await request(`dirty.csv${searchOf({ runId, table })}`);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement('a'), { href, download: `dirty-${table}-${runId}.csv` }).click();
  URL.revokeObjectURL(href);
}
