import { it } from 'vitest';
import { checkDemo } from './check-demo.js';

it("the demo copies the shop from 'mariadb'", () => checkDemo('mariadb', '2025-05-00'));
