import { writeFileSync } from 'node:fs';
import { jobJsonSchema } from '../shared/job/schema/json-schema.js';
import { CONNECTORS } from '../shared/registry.js';

writeFileSync(
  new URL('../job.schema.json', import.meta.url),
  JSON.stringify(jobJsonSchema(CONNECTORS), null, 2),
);
