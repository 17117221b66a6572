const FLAGS = [
  // V8 counts the buffers that pass through a lane against a limit that it takes from the small heap beside
  // them, and so collects the whole heap every 20 MB or so. This is the most growth that it would itself choose.
  '--heap-growing-percent=300',
  // A loop that is compiled in the middle of its first run can fall back to the interpreter at the end of every
  // later one. Loops here cover a batch or a page, so they lose little by waiting for their next call.
  '--no-use-osr',
];

/** Call it once the program is loaded: a changed flag voids the compiled code that Node's modules come with. */
export function tuneV8(): void {
  process.getBuiltinModule('node:v8').setFlagsFromString(FLAGS.join(' '));
}
