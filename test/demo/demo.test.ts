import { it } from 'vitest';
import { checkDemo } from './check-demo.js';

it("the demo copies the shop from 'pglite'", () => checkDemo('pglite', '-infinity'));
