import { writeFileSync } from 'node:fs';
import { jobJsonSchema } from '../shared/job/schema/json-schema.js';

writeFileSync(new URL('../job.schema.json', import.meta.url), JSON.stringify(jobJsonSchema(), null, 2));
