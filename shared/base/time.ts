import { InvalidJobError } from './errors.js';

// A "wall" time is what a zone's clocks show, counted in milliseconds as if it were UTC.

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** Work that is silent for this long has died: lanes write a heartbeat every few seconds, and a Lambda lasts 15 minutes. */
export const ABANDONED_MS = HOUR_MS;

const offsetFormats = new Map<string, Intl.DateTimeFormat>();

function offsetFormat(zone: string): Intl.DateTimeFormat {
  if (!offsetFormats.has(zone)) {
    offsetFormats.set(zone, new Intl.DateTimeFormat('en-US', { timeZone: zone, timeZoneName: 'longOffset' }));
  }
  return offsetFormats.get(zone)!;
}

/** The zone's name in the letter case that the zone database uses. */
export function checkZone(zone: string): string {
  // Loading the zone database takes over 10 ms, which a job in UTC is spared.
  if (zone.toUpperCase() === 'UTC') return 'UTC';
  const refusal = new InvalidJobError(
    `"${zone}" is not an IANA time zone, such as "Europe/Berlin" or "UTC".`,
  );
  // Abbreviations such as "CST" name different zones to different people.
  if (!zone.includes('/') && zone !== 'GMT') throw refusal;
  try {
    const { timeZone } = offsetFormat(zone).resolvedOptions();
    return timeZone.toLowerCase() === zone.toLowerCase() ? timeZone : zone;
  } catch {
    throw refusal;
  }
}

export function offsetMsAt(instantMs: number, zone: string): number {
  if (zone === 'UTC') return 0;
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(offsetFormat(zone).format(instantMs)) ?? [];
  return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

export function wallAt(instantMs: number, zone: string): number {
  return instantMs + offsetMsAt(instantMs, zone);
}

/** The first instant at which clocks show this time, or undefined if they skip it. */
export function instantOf(wallMs: number, zone: string): number | undefined {
  return [wallMs - DAY_MS, wallMs + DAY_MS]
    .map((near) => wallMs - offsetMsAt(near, zone))
    .find((instantMs) => wallAt(instantMs, zone) === wallMs);
}

/** The first instant at which clocks show this time, or jump past it. */
export function instantReaching(wallMs: number, zone: string): number {
  return instantOf(wallMs, zone) ?? instantReaching(wallMs + MINUTE_MS, zone);
}

/** A logical time as it ranks against others: one that was still to come counts as the time of its run. */
export function notAfter(at: string, ranAtMs: number): string {
  return Date.parse(at) > ranAtMs ? new Date(ranAtMs).toISOString() : at;
}

export function floorTo(unitMs: number, timeMs: number): number {
  return Math.floor(timeMs / unitMs) * unitMs;
}
