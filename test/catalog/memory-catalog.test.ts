import { describe } from 'vitest';
import { catalogContract } from './contract.js';
import { MemoryCatalog } from './memory-catalog.js';

describe('memory', () => catalogContract(() => new MemoryCatalog()));
