// Asks for a table in the binary protocol, discards the answer unparsed, and prints its size in bytes.
// A goodbye is sent straight after the query, so the server marks the end by closing the socket.
import { once } from 'node:events';

const url = process.env.SOURCE_URL;
const select = `SELECT * FROM ${process.argv[2]}`;

async function openMysql() {
  const { createConnection } = await import('mysql2/promise');
  const client = await createConnection(url);
  const { statement } = await client.prepare(select);

  const execute = Buffer.from([10, 0, 0, 0, 0x17, 0, 0, 0, 0, 0, 1, 0, 0, 0]);
  execute.writeUInt32LE(statement.id, 5);
  const quit = Buffer.from([1, 0, 0, 0, 0x01]);
  return { client, request: Buffer.concat([execute, quit]) };
}

async function openPostgres() {
  const { Client } = await import('pg');
  const client = new Client(url);
  await client.connect();

  const query = Buffer.from(`Q....COPY (${select}) TO STDOUT (FORMAT binary)\0`);
  query.writeUInt32BE(query.length - 1, 1);
  const terminate = Buffer.from('X\0\0\0\x04');
  return { client, request: Buffer.concat([query, terminate]) };
}

const { client, request } = await (url.startsWith('postgres') ? openPostgres() : openMysql());
const socket = client.connection.stream;
// The client takes the closing for a lost connection.
client.on('error', () => {});

let bytes = 0;
socket.removeAllListeners('data').on('data', (chunk) => (bytes += chunk.length));
socket.write(request);
await once(socket, 'end');
console.log(String(bytes));
