import { Duplex } from 'node:stream';
import { expect, it } from 'vitest';
import { Pipeline } from '../../../shared/connectors/redis/pipeline.js';

function replyWith(chunks: readonly string[], commandCount: number) {
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const answer = new Pipeline(socket).send(Buffer.from('commands'), commandCount);
  for (const chunk of chunks) socket.push(chunk);
  return answer;
}

const REPLIES = '+OK\r\n:1\r\n$7\r\na\r\n-b\r\n\r\n';

it.each([...REPLIES].map((_, cut) => cut))('reads replies that arrive cut at byte %i', async (cut) => {
  expect(await replyWith([REPLIES.slice(0, cut), REPLIES.slice(cut)], 3)).toBe('a\r\n-b\r\n');
});

it.each(['HTTP/1.1 400 Bad Request\r\n', '$-1\r\n', '$x\r\n'])(
  'does not take %j for success',
  async (reply) => {
    await expect(replyWith([reply], 1)).rejects.toThrow('closed');
  },
);
