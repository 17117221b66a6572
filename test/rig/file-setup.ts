import { afterAll } from 'vitest';
import { stopDaemons } from './daemon.js';

// Registered before a test file's own hooks, so it runs after them.
afterAll(stopDaemons);
