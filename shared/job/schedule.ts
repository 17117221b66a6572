import { Cron } from 'croner';
import { InvalidJobError } from '../base/errors.js';
import { DAY_MS, floorTo, HOUR_MS, instantOf, MINUTE_MS, offsetMsAt, wallAt } from '../base/time.js';
import { type CronFields, cronFieldsOf, patternOf, SCHEDULER_DIALECT } from './cron.js';

export interface Schedule {
  /** As the job file has it. */
  readonly text: string;
  /** The same times as an EventBridge Scheduler `cron(...)`. It needs no start date. */
  readonly expression: string;
  readonly timeZone: string;
}

/** Includes `start`, excludes `end`. */
export interface Window {
  readonly start: Date;
  readonly end: Date;
}

/** The rarest day that cron can name, a fifth Monday of February, can be 40 years away. */
const SEARCH_DAYS = 41 * 366;

export function parseSchedule(text: string, timeZone: string): Schedule {
  const schedule = { text, expression: `cron(${cronFieldsOf(text).join(' ')} *)`, timeZone };
  nextFiring(schedule, new Date());
  return schedule;
}

export function nextFiring(schedule: Schedule, after: Date): Date {
  const [next] = firings(schedule, after.getTime() + 1, 1);
  return new Date(next!);
}

/** The time between the last two firings at or before `at`. */
export function windowAt(schedule: Schedule, at: Date): Window {
  const [end, start] = firings(schedule, at.getTime(), -1);
  return { start: new Date(start!), end: new Date(end!) };
}

/**
 * The firings from `fromMs` on, forwards or backwards, without end. croner only picks the days: Scheduler
 * skips a time that the clocks lose, and fires a repeated one the first time, which cron libraries do not.
 */
function* firings({ text, expression, timeZone }: Schedule, fromMs: number, step: 1 | -1): Generator<number> {
  const fields = expression.slice('cron('.length).split(' ', 5) as unknown as CronFields;
  const { hour, minute } = patternOf(fields, SCHEDULER_DIALECT);
  const minutes = chosen(minute);
  const timesOfDayMs = chosen(hour).flatMap((h) => minutes.map((m) => h * HOUR_MS + m * MINUTE_MS));
  if (step < 0) timesOfDayMs.reverse();
  const days = new Cron(`0 0 ${fields.slice(2).join(' ').replace('?', '*')}`, {
    ...SCHEDULER_DIALECT,
    utcOffset: 0,
  });

  let dayMs = floorTo(DAY_MS, wallAt(fromMs, timeZone)) - step * DAY_MS;
  for (let idleDays = 0; idleDays < SEARCH_DAYS; idleDays++, dayMs += step * DAY_MS) {
    if (!days.match(new Date(dayMs))) continue;
    const offsetMs = offsetMsAt(dayMs - DAY_MS, timeZone);
    const clocksChange = offsetMs !== offsetMsAt(dayMs + 2 * DAY_MS, timeZone);
    for (const timeMs of timesOfDayMs) {
      const firingMs = clocksChange ? instantOf(dayMs + timeMs, timeZone) : dayMs + timeMs - offsetMs;
      if (firingMs === undefined || (firingMs - fromMs) * step < 0) continue;
      idleDays = 0;
      yield firingMs;
    }
  }
  throw new InvalidJobError(`"${text}" never fires in ${timeZone}. Check its day and month.`);
}

function chosen(flags: readonly number[]): number[] {
  return flags.flatMap((isChosen, value) => (isChosen ? [value] : []));
}
