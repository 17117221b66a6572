import { rewriteSimulationSuite } from './rewrite-simulation-suite.js';
import { icebergSimulationSuite, simulationSuite } from './simulation-suite.js';
import { sinkSimulationSuite } from './sink-simulation-suite.js';

simulationSuite({ scheduleCount: 150, stride: 5 });
icebergSimulationSuite({ scheduleCount: 30, stride: 97 });
sinkSimulationSuite({ scheduleCount: 40, stride: 5 });
rewriteSimulationSuite({ scheduleCount: 80 });
