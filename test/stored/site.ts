import { isUtf8 } from 'node:buffer';
import { mkdirSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Options, sailfan } from '../cli/sailfan.js';
import { scratchFolder } from '../rig/scratch.js';
import type { Postgres } from './postgres.js';

export const MASK_KEY = 'a key that only these tests use';
export const FIXTURES = fileURLToPath(new URL('fixtures', import.meta.url));
export const RELEASES = readdirSync(FIXTURES).filter((name) => /^\d/.test(name));

const PRELOAD = fileURLToPath(new URL('preload.cjs', import.meta.url));
const MINUTE_MS = 60_000;

export interface Fixture {
  /** The site's clock when it was saved. */
  readonly savedAt: string;
  /** Oldest first. */
  readonly runIds: string[];
  /** The statements that make the database again. */
  readonly database: string[];
  /** By path. A path that ends in `/` is an empty folder. */
  readonly files: Record<string, string | { base64: string }>;
}

/** What a user has: a folder with `job.json` and a warehouse, a database, and a clock. */
export class Site {
  readonly folder = realpathSync(scratchFolder());
  readonly env: NodeJS.ProcessEnv = { SAILFAN_MASK_KEY: MASK_KEY, SAILFAN_WAREHOUSE: 'warehouse' };
  /** What differs from one machine to the next, by the placeholder that stands for it in a fixture. */
  readonly places: Record<string, string> = { '{{folder}}': this.folder };
  runIds: string[] = [];
  nowMs = Date.parse('2025-06-04T08:00:00Z');

  constructor(readonly postgres: Postgres) {
    this.connect('shop', postgres.url);
  }

  connect(name: string, url: string): void {
    this.env[`SAILFAN_CONNECTION_${name.toUpperCase()}`] = url;
    const { protocol, host } = new URL(url);
    this.places[`{{${protocol.slice(0, -1)}}}`] = host;
  }

  /** Each command starts five minutes after the one before, by the site's clock. */
  nextCommand(env?: NodeJS.ProcessEnv): Options {
    this.nowMs += 5 * MINUTE_MS;
    const clock = {
      NODE_OPTIONS: `--require ${JSON.stringify(PRELOAD)}`,
      STORED_CLOCK_SHIFT_MS: String(this.nowMs - Date.now()),
    };
    return { cwd: this.folder, env: { ...this.env, ...clock, ...env } };
  }

  /** Runs today's program, and returns what it prints with `--json`. It throws on another exit status. */
  async sailfan(command: string, expectedStatus = 0): Promise<any> {
    const ended = await sailfan([...command.split(' '), '--json'], this.nextCommand());
    if (ended.status === expectedStatus) return ended.json;
    throw new Error(`sailfan ${command} exited with ${ended.status}:\n${ended.stdout}${ended.stderr}`);
  }

  write(path: string, content: string | Buffer, modifiedAt = new Date(this.nowMs)): void {
    const file = join(this.folder, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    utimesSync(file, modifiedAt, modifiedAt);
  }

  async save(): Promise<Fixture> {
    const files: Fixture['files'] = {};
    for (const path of readdirSync(this.folder, { recursive: true, encoding: 'utf8' }).sort()) {
      const file = join(this.folder, path);
      if (statSync(file).isDirectory()) {
        if (readdirSync(file).length === 0) files[`${path}/`] = '';
        continue;
      }
      const bytes = readFileSync(file);
      files[path] = isUtf8(bytes)
        ? Object.entries(this.places).reduce(
            (text, [name, place]) => text.replaceAll(place, name),
            `${bytes}`,
          )
        : { base64: bytes.toString('base64') };
    }
    const savedAt = new Date(this.nowMs).toISOString();
    return { savedAt, runIds: this.runIds, database: await this.postgres.dump(), files };
  }

  async restore(release: string, name: string): Promise<this> {
    const fixture: Fixture = JSON.parse(readFileSync(join(FIXTURES, release, `${name}.json`), 'utf8'));
    this.nowMs = Date.parse(fixture.savedAt);
    this.runIds = fixture.runIds;
    await this.postgres.reset(fixture.database);
    for (const [path, content] of Object.entries(fixture.files)) {
      if (path.endsWith('/')) mkdirSync(join(this.folder, path), { recursive: true });
      else if (typeof content !== 'string') this.write(path, Buffer.from(content.base64, 'base64'));
      else
        this.write(
          path,
          content.replace(/\{\{\w+\}\}/g, (name) => this.places[name]!),
        );
    }
    return this;
  }
}
