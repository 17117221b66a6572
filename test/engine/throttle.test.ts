import { expect, it } from 'vitest';
import { Throttle } from '../../shared/engine/steps/throttle.js';
import { World } from './world.js';

const BATCH = { readRows: 1000, readBytes: 200_000, writtenRows: 500, writtenBytes: 100_000 };

it.each([
  { key: 'reader_transport_channel_speed_record', limit: 2000, seconds: 50 },
  { key: 'reader_transport_channel_speed_byte', limit: 1_000_000, seconds: 20 },
  { key: 'writer_transport_channel_speed_record', limit: 2000, seconds: 25 },
  { key: 'writer_transport_channel_speed_byte', limit: 1_000_000, seconds: 10 },
])('$key holds a lane to its rate, though timers fire late', ({ key, limit, seconds }) => {
  const throttle = new Throttle(new World().job({ common: { [key]: limit } }).speed, 0);
  let nowMs = 0;
  for (let batch = 0; batch < 100; batch++) {
    throttle.charge(BATCH, nowMs);
    nowMs = Math.max(nowMs, throttle.pausedUntilMs) + 30;
  }
  expect(nowMs / 1000).toBeCloseTo(seconds, 1);
});

it('gives no burst for time that the lane stood still', () => {
  const throttle = new Throttle({ readerRows: 1000 }, 0);
  throttle.charge(BATCH, 0);
  throttle.charge(BATCH, 60_000);
  expect(throttle.pausedUntilMs).toBe(60_500);
});
