import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunOptions } from './install.js';
import { scratchFolder } from './scratch.js';
import { whenProcessEnds } from './watchdog.js';

export const LOOPBACK = '127.0.0.1';
const START_TIMEOUT_MS = 300_000;

export interface DaemonOptions extends RunOptions {
  /** Tried again and again until it stops throwing. */
  readonly probe: () => Promise<unknown>;
  /** The signal that ends the program at once. */
  readonly killSignal?: NodeJS.Signals;
}

export interface Daemon {
  readonly pid: number;
  /** All that it has printed. */
  log(): string;
  /** Signals it, by default to end at once, and waits until it is gone. */
  stop(signal?: NodeJS.Signals): Promise<void>;
}

const running = new Set<Daemon>();

/** Starts a server and waits until it answers. It never keeps this process alive, and never outlives it. */
export async function startDaemon(
  program: string,
  args: readonly string[],
  { probe, killSignal = 'SIGKILL', ...options }: DaemonOptions,
): Promise<Daemon> {
  const logFile = join(scratchFolder(), 'log');
  const output = openSync(logFile, 'a');
  const env = { ...process.env, ...options.env };
  const child = spawn(program, args, { ...options, env, detached: true, stdio: ['ignore', output, output] });
  closeSync(output);
  await once(child, 'spawn');
  child.unref();

  const pid = child.pid!;
  const callOff = whenProcessEnds('kill -s "$1" -- "-$2"', [killSignal.slice('SIG'.length), String(pid)]);
  const exited = once(child, 'exit').then(() => {
    callOff();
    running.delete(daemon);
  });
  const daemon: Daemon = {
    pid,
    log: () => readFileSync(logFile, 'utf8'),
    async stop(signal = killSignal) {
      child.ref();
      child.kill(signal);
      await exited;
    },
  };
  running.add(daemon);

  const deadline = Date.now() + START_TIMEOUT_MS;
  for (;;) {
    try {
      await probe();
      return daemon;
    } catch (cause) {
      if (!running.has(daemon) || Date.now() > deadline) {
        await daemon.stop();
        throw new Error(`${basename(program)} did not start:\n${daemon.log().slice(-4000)}`, { cause });
      }
      await sleep(100);
    }
  }
}

/** Ends every server that this process started. */
export async function stopDaemons(): Promise<void> {
  await Promise.all([...running].map((daemon) => daemon.stop()));
}

/** A loopback port that was free a moment ago. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Calls `start` with a free port, and again with another if someone took that one first. */
export async function onFreePort<T>(start: (port: number) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start(await freePort());
    } catch (error) {
      if (attempt === 3 || !/already in use/i.test(String(error))) throw error;
    }
  }
}
