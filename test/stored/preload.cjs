// Loaded into every thread of the program with `--require`. It sets the clock, and can kill the program.

const files = process.getBuiltinModule('node:fs/promises');
const { STORED_CLOCK_SHIFT_MS, STORED_KILL } = process.env;

// A warehouse ages: a killed run can be resumed for 3 days, and a commit rolled back for 7.
const realNow = Date.now;
Date.now = () => realNow() + Number(STORED_CLOCK_SHIFT_MS);
globalThis.Date = new Proxy(Date, {
  construct: (RealDate, args, Subclass) =>
    Reflect.construct(RealDate, args.length > 0 ? args : [Date.now()], Subclass),
});

// A directory warehouse creates a record by linking a finished file to the record's name.
if (STORED_KILL) {
  const { before, after, delayMs = 0 } = JSON.parse(STORED_KILL);
  const { link } = files;
  const kill = () => new Promise(() => setTimeout(() => process.kill(process.pid, 'SIGKILL'), delayMs));
  files.link = async (from, to) => {
    if (before && to.endsWith(before)) await kill();
    await link(from, to);
    if (after && to.endsWith(after)) await kill();
  };
}
