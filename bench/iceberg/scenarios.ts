import type { Scenario, StandaloneScenario } from '../scenarios.js';
import { lineitem } from '../source.js';
import { measureFindingDeletes, measureWholeCopy, MIRROR, WHOLE_COPY } from './database.js';
import { measureAgainstEngines, measureGrowth } from './merges.js';
import { measureScan } from './scan.js';

export const ICEBERG = {
  'iceberg-copy': {
    title: 'MariaDB to Iceberg, against a plain copy',
    dataset: lineitem,
    variant: WHOLE_COPY,
    run: measureWholeCopy,
  },
  'iceberg-merge': {
    title: "Merging a change of one row in 30, against Spark's and Trino's MERGE",
    measure: measureAgainstEngines,
  },
  'iceberg-deletes': {
    title: 'Merging that change from MariaDB, with and without finding deleted rows',
    dataset: lineitem,
    variant: MIRROR,
    run: measureFindingDeletes,
  },
  'iceberg-large': { title: 'Merging at ten times the table and the change', measure: measureGrowth },
  'iceberg-scan': { title: 'A full scan by Trino after many merges', measure: measureScan },
} satisfies Record<string, Scenario | StandaloneScenario>;
