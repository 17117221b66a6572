import { sourceSuite } from '../source-suite.js';

sourceSuite('mariadb');
sourceSuite('mysql8');
