import type { Stats } from 'node:fs';
import { open, opendir, stat } from 'node:fs/promises';
import { getSystemErrorMap } from 'node:util';
import { SailfanError, TransientError } from '../../base/errors.js';
import { MAY_PASS } from '../directory/explain.js';
import { fileChanged, type Entry, type Storage } from './storage.js';

const ABSENT = ['ENOENT', 'ENOTDIR'];

export const DIRECTORY: Storage = {
  blockBytes: 2 ** 20,
  listsDeep: false,

  async *list(folder, prefix): AsyncGenerator<Entry> {
    const entries = await unlessAbsent(folder, () => opendir(`${folder}/`, { bufferSize: 1024 }));
    for await (const entry of entries ?? []) {
      if (!entry.name.startsWith(prefix)) continue;
      const location = `${folder}/${entry.name}`;
      const stats = await unlessAbsent(location, () => stat(location));
      if (stats?.isDirectory()) yield { path: entry.name, isLink: entry.isSymbolicLink() };
      if (!stats?.isFile()) continue;
      const file = { location, sizeBytes: stats.size, version: versionOf(stats), writtenAtMs: stats.mtimeMs };
      yield { path: entry.name, file };
    }
  },

  async read(file, start, end) {
    const bytes = await unlessAbsent(file.location, async () => {
      const handle = await open(file.location);
      try {
        const block = Buffer.allocUnsafeSlow(end - start);
        let length = 0;
        for (let count = -1; count !== 0 && length < block.length; length += count) {
          ({ bytesRead: count } = await handle.read(block, length, block.length - length, start + length));
        }
        return length === block.length && versionOf(await handle.stat()) === file.version ? block : undefined;
      } finally {
        await handle.close();
      }
    });
    if (!bytes) throw fileChanged(file);
    return bytes;
  },
};

function versionOf({ size, mtimeMs }: Stats): string {
  return `${size}:${mtimeMs}`;
}

async function unlessAbsent<T>(location: string, work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    const { code, errno } = error as NodeJS.ErrnoException;
    if (code === undefined || errno === undefined) throw error;
    if (ABSENT.includes(code)) return undefined;
    const Fault = MAY_PASS.includes(code) ? TransientError : SailfanError;
    const wayOut = code === 'EACCES' ? ' Give this user access to it, or narrow the path.' : '';
    throw new Fault(`Cannot read ${location}: ${getSystemErrorMap().get(errno)?.[1] ?? code}.${wayOut}`, {
      cause: error,
    });
  }
}
