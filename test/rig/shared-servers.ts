import { once } from 'node:events';
import { createConnection, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { checkProgramsAllowed } from './node-only.js';
import { scratchFolder } from './scratch.js';
import { startServer } from './servers.js';
import type { Address, Engine } from './sessions.js';

const started = new Map<Engine, Promise<Address>>();

/**
 * Lets this process's children share its servers. Test files run in workers that come and go, so the
 * process that outlives them starts each server, when a worker first asks for it. Returns a way to stop.
 */
export async function shareServers(): Promise<() => void> {
  const path = join(scratchFolder(), 'socket');
  const broker = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on('error', () => {});
    socket.once('data', (engine) => {
      startOnce(engine.toString() as Engine).then(
        (address) => socket.end(JSON.stringify({ address })),
        (error) => socket.end(JSON.stringify({ error: String(error) })),
      );
    });
  });
  await once(broker.listen(path), 'listening');
  process.env.RIG_BROKER = path;
  return () => void broker.close();
}

/** The address of the run's one server of that engine, which the first call starts. */
export async function sharedServer(engine: Engine): Promise<Address> {
  checkProgramsAllowed(engine);
  if (!process.env.RIG_BROKER) return startOnce(engine);
  const answer = await text(createConnection(process.env.RIG_BROKER).end(engine));
  const { address, error } = JSON.parse(answer) as { address?: Address; error?: string };
  if (!address) throw new Error(`The shared ${engine} server is not available. ${error}`);
  return address;
}

function startOnce(engine: Engine): Promise<Address> {
  if (!started.has(engine)) started.set(engine, startServer(engine));
  return started.get(engine)!;
}
