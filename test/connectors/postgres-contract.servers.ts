import { sourceSuite } from './source-suite.js';

sourceSuite('postgres');
