import { forbidPrograms } from './node-only.js';

forbidPrograms();
