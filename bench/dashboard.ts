import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser } from 'playwright-core';
import { floorTo, HOUR_MS } from '../shared/base/time.js';
import { openStore } from '../shared/store/open-store.js';
import { storeHourlyRuns } from '../test/dashboard/history.js';
import { launchBrowser } from '../test/rig/browser.js';
import { scratchFolder } from '../test/rig/scratch.js';
import { best, type Usage } from './measure.js';
import { SAILFAN } from './sailfan.js';
import type { StandaloneScenario } from './scenarios.js';
import { atMost } from './targets.js';

const JOBS = 500;
const RUNS_PER_JOB = 100;
const TICKS_PER_SECOND = 100;

/** Looks for the list before each frame. The timer fires once the frame that has it is painted. */
const TIME_OF_DRAWING = `new Promise(function look(resolve) {
  requestAnimationFrame(() => {
    if (document.querySelector('.count')?.textContent !== '${JOBS}') look(resolve);
    else setTimeout(() => resolve(performance.now()));
  });
})`;

export const DASHBOARD: StandaloneScenario = {
  title: "The dashboard's first page, with 500 jobs and 50,000 runs in a directory",
  async measure({ passes }) {
    const flags = await storeJobs();
    const browser = await launchBrowser();
    const usages: Usage[] = [];
    try {
      while (usages.length < passes) usages.push(await openFirstPage(browser, flags));
    } finally {
      await browser.close();
    }
    const result = { ...best(usages), name: "runs; the server's CPU and memory", rows: JOBS * RUNS_PER_JOB };
    return {
      results: [result],
      targets: [atMost(1, 'from navigation to the drawn list', result.wallSeconds, ' s')],
    };
  },
};

/** Gives the options that name the job files and the warehouse. */
async function storeJobs(): Promise<string[]> {
  const [jobs, warehouse] = [scratchFolder(), scratchFolder()];
  const store = await openStore(warehouse);
  for (let index = 0; index < JOBS; index++) {
    const name = `job_${index}`;
    const job = {
      common: { schedule: `${index % 60} * * * *` },
      reader: { class: 'mysql', connection: 'shop', table_name: name },
      writer: { class: 'hive', db_name: 'lake' },
    };
    writeFileSync(join(jobs, `${name}.json`), JSON.stringify({ job }));
    await storeHourlyRuns(store, name, RUNS_PER_JOB, floorTo(HOUR_MS, Date.now()));
  }
  return ['--jobs', jobs, '--warehouse', warehouse];
}

/** Each pass has a new server and a new browser profile, so neither has seen the page. */
async function openFirstPage(browser: Browser, flags: readonly string[]): Promise<Usage> {
  const server = spawn(process.execPath, [SAILFAN, 'ui', ...flags], { stdio: ['ignore', 'pipe', 'ignore'] });
  const page = await browser.newPage();
  try {
    const [printed] = (await once(server.stdout, 'data', { signal: AbortSignal.timeout(60_000) })) as [
      Buffer,
    ];
    const statusOf = (file: string) => readFileSync(`/proc/${server.pid}/${file}`, 'utf8');
    const cpuSeconds = () => {
      const [user, system] = statusOf('stat').split(' ').slice(13, 15);
      return (Number(user) + Number(system)) / TICKS_PER_SECOND;
    };
    const cpuSecondsBefore = cpuSeconds();
    await page.goto(/http\S+/.exec(printed.toString())![0], { waitUntil: 'commit' });
    const drawnMs = await page.evaluate<number>(TIME_OF_DRAWING);
    return {
      wallSeconds: drawnMs / 1000,
      cpuSeconds: cpuSeconds() - cpuSecondsBefore,
      peakBytes: 1024 * Number(/VmHWM:\s*(\d+)/.exec(statusOf('status'))![1]),
    };
  } finally {
    server.kill();
    await page.close();
  }
}
