import { availableParallelism, loadavg, totalmem } from 'node:os';
import type { Result } from './measure.js';
import type { Outcome } from './scenarios.js';
import type { Target } from './targets.js';

const number = (value: number, decimals = 0): string =>
  value.toLocaleString('en', { minimumFractionDigits: decimals, maximumFractionDigits: decimals });

/** The conditions, without which the figures mean little. */
export function formatHeading(passes: number): string {
  return [
    `${availableParallelism()} ${process.arch} cores, ${number(totalmem() / 1e9)} GB, Node ${process.versions.node}, ` +
      `load average ${number(loadavg()[0]!, 1)} at the start. The database runs on the same cores.`,
    `One connection. Times are the best of ${passes}, and memory is the worst.`,
    'Node programs are measured as whole processes; Spark and Trino without their start-up and warm-up.',
    "DuckDB checks what sailfan, Spark and Trino write against the source's row count and checksum.",
  ].join('\n');
}

/** A scenario's results and targets, as Markdown. */
export function formatOutcome({ results, targets, details }: Outcome): string {
  const resultHeads = ['', 'rows', 'wall s', 'CPU s', 'rows/s', 'rows/CPU-s', 'peak MB', 'file MB'];
  const baselineHeads = ['against', 'its CPU s', 'x its rows/CPU-s', 'x its file'];
  return [
    details,
    results.length === 0
      ? undefined
      : results.some(({ baseline }) => baseline)
        ? formatTable(
            [...resultHeads, ...baselineHeads],
            results.map((result) => [...resultCells(result), ...baselineCells(result)]),
          )
        : formatTable(resultHeads, results.map(resultCells)),
    formatTable(['', 'measured', 'target', 'result'], targets.map(targetCells)),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function resultCells({ name, rows, wallSeconds, cpuSeconds, peakBytes, fileBytes }: Result): string[] {
  return [
    name,
    number(rows),
    number(wallSeconds, 2),
    number(cpuSeconds, 2),
    `${number(rows / wallSeconds / 1000)}k`,
    `${number(rows / cpuSeconds / 1000)}k`,
    number(peakBytes / 1e6),
    fileBytes === undefined ? '' : number(fileBytes / 1e6, 1),
  ];
}

function baselineCells({ cpuSeconds, fileBytes, baseline }: Result): string[] {
  if (!baseline) return ['', '', '', ''];
  return [
    baseline.name,
    number(baseline.cpuSeconds, 2),
    number(baseline.cpuSeconds / cpuSeconds, 2),
    fileBytes === undefined ? '' : number(fileBytes / baseline.fileBytes!, 2),
  ];
}

function targetCells({ name, value, unit, bound, limit }: Target): string[] {
  const figure = (amount: number): string =>
    `${number(amount, unit === ' MB' || unit === '' ? 0 : 2)}${unit}`;
  const isMet = bound === 'at least' ? value >= limit : value <= limit;
  return [name, figure(value), `${bound} ${figure(limit)}`, isMet ? 'met' : 'MISSED'];
}

export function formatTable(heads: string[], rows: string[][]): string {
  const widths = heads.map((head, column) =>
    Math.max(head.length, ...rows.map((row) => row[column]!.length)),
  );
  const rule = widths.map((width, column) => (column === 0 ? '-' : ':').padStart(width, '-'));
  const pad = (cell: string, column: number): string =>
    column === 0 ? cell.padEnd(widths[0]!) : cell.padStart(widths[column]!);
  return [heads, rule, ...rows].map((cells) => `| ${cells.map(pad).join(' | ')} |`).join('\n');
}
