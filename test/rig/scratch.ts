import { chmodSync, mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { whenProcessEnds } from './watchdog.js';

/** The folder that holds all of a run's scratch folders. Child processes share their parent's. */
export function scratchRoot(): string {
  if (!process.env.RIG_SCRATCH) {
    // On macOS the temporary folder is behind a symbolic link, and tests compare paths.
    const root = mkdtempSync(join(realpathSync(tmpdir()), 'sailfan-'));
    // PostgreSQL refuses to run as root, so another user must be able to reach a folder inside.
    chmodSync(root, 0o711);
    // The second try is for files that a dying server wrote during the first.
    whenProcessEnds('rm -rf "$1" || { sleep 1; chmod -R u+rwx "$1"; rm -rf "$1"; }', [root]);
    process.env.RIG_SCRATCH = root;
  }
  return process.env.RIG_SCRATCH;
}

/** A new empty folder, removed when the run ends. */
export function scratchFolder(): string {
  return mkdtempSync(join(scratchRoot(), 'scratch-'));
}
