import { usePglite } from '../rig/pglite.js';
import { growingTable, incrementContract } from './increment-contract.js';
import { sourceSuite } from './source-suite.js';

const pgliteWith = usePglite();

sourceSuite('postgres', 'PGlite', pgliteWith);
incrementContract('PGlite', () => growingTable(pgliteWith));
