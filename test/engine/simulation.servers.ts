import { rewriteSimulationSuite } from './rewrite-simulation-suite.js';
import { simulationSuite } from './simulation-suite.js';
import { sinkSimulationSuite } from './sink-simulation-suite.js';

simulationSuite({ scheduleCount: 1000, stride: 1 });
sinkSimulationSuite({ scheduleCount: 150, stride: 1 });
rewriteSimulationSuite({ scheduleCount: 1000 });
