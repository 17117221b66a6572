import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/**
 * Has a shell run `script` once this process has ended, however it ends: exit handlers miss signals, and
 * test workers end by one. The shell waits on a pipe that the kernel closes. Returns a way to call it off.
 */
export function whenProcessEnds(script: string, args: readonly string[]): () => void {
  const shell = spawn('sh', ['-c', `read -r _ || { ${script}; }`, 'watchdog', ...args], {
    // In a group of its own, it outlives Ctrl-C.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.unref();
  (shell.stdin as Socket).unref();
  shell.stdin.on('error', () => {});
  return () => void shell.stdin.end('\n');
}
