import { ICEBERG_LAYOUTS, randomSchedule, simulate } from '../engine/simulate.js';
for (let s = 200; s < 650; s++) { await simulate(randomSchedule(s, ICEBERG_LAYOUTS)).catch(e => console.log('FAIL', e.message.slice(0,700))); if (s%25==24) console.log(s, process.cpuUsage().user/1e6); }
