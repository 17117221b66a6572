// Preloaded into the program. Files enter a warehouse by link or rename, and this sends SIGKILL just after
// the KILL_AT-th of those whose new path holds the text KILL_PATH.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

let left = Number(process.env.KILL_AT);

function count(path) {
  if (path.includes(process.env.KILL_PATH) && --left === 0) process.kill(process.pid, 'SIGKILL');
}

const { link, rename } = fs.promises;
const { renameSync } = fs;
fs.promises.link = (from, to) => link(from, to).then(() => count(to));
fs.promises.rename = (from, to) => rename(from, to).then(() => count(to));
fs.renameSync = (from, to) => {
  renameSync(from, to);
  count(to);
};
syncBuiltinESMExports();
