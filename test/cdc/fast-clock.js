// Preloaded into the program. Its clock runs so fast that a step's deadline passes in a moment.
const { now } = Date;
const startMs = Number(process.env.FAST_CLOCK_START_MS);
Date.now = () => startMs + 1000 * (now() - startMs);
