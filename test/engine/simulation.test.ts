import { rewriteSimulationSuite } from './rewrite-simulation-suite.js';
import { simulationSuite } from './simulation-suite.js';
import { sinkSimulationSuite } from './sink-simulation-suite.js';

simulationSuite({ scheduleCount: 150, stride: 5 });
sinkSimulationSuite({ scheduleCount: 40, stride: 5 });
rewriteSimulationSuite({ scheduleCount: 80 });
