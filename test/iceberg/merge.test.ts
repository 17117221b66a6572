import { usePglite } from '../rig/pglite.js';
import { describeMirror } from './merge-suite.js';
import { MergeWorld } from './merge-world.js';

const pgliteWith = usePglite();

const ONE_SESSION = { consistency: 'split', reader_parallelism_num: 1 };

describeMirror(async (reader) => new MergeWorld(await pgliteWith(''), { ...ONE_SESSION, ...reader }));
