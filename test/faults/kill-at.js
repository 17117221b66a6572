// Preloaded into the program: sends it SIGKILL just before the KILL_AT-th link or rename of its main thread.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

let left = Number(process.env.KILL_AT);
for (const [module, name] of [
  [fs.promises, 'link'],
  [fs.promises, 'rename'],
  [fs, 'renameSync'],
]) {
  const original = module[name];
  module[name] = (...args) => {
    if (--left === 0) process.kill(process.pid, 'SIGKILL');
    return original(...args);
  };
}
syncBuiltinESMExports();
