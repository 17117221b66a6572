import { join } from 'node:path';
import { describe } from 'vitest';
import { openStore } from '../../shared/store/open-store.js';
import { scratchFolder } from '../rig/scratch.js';
import { storeContract } from './contract.js';
import { MemoryStore } from './memory-store.js';

describe('a directory', () => storeContract(() => openStore(join(scratchFolder(), 'not', 'there', 'yet'))));
describe('memory, like a directory', () => storeContract(() => new MemoryStore()));
describe('memory, like S3', () => storeContract(() => new MemoryStore({ like: 's3' })));
