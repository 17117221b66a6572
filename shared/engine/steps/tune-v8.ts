const FLAGS = [
  // V8 counts the buffers that pass through a lane against a limit that it takes from the small heap beside
  // them, and so collects the whole heap every 20 MB or so. This is the most growth that it would itself choose.
  '--heap-growing-percent=300',
  // A loop that is compiled in the middle of its first run can fall back to the interpreter at the end of every
  // later one. Loops here cover a batch or a page, so they lose little by waiting for their next call.
  '--no-use-osr',
  // Lets a loop take in all the small functions that it calls for each cell.
  '--max-inlined-bytecode-size-cumulative=2000',
  // Node 20 spends more on compiling what runs once a batch than it then saves. Later versions lack this flag.
  ...(process.versions.node.startsWith('20.') ? ['--interrupt-budget=400000'] : []),
];

/** Call it once the program is loaded: a changed flag voids the compiled code that Node's modules come with. */
export function tuneV8(): void {
  process.getBuiltinModule('node:v8').setFlagsFromString(FLAGS.join(' '));
}

/** The objects for thousands of columns make a heap that a lane cannot let grow fourfold between collections. */
export function tuneV8ForColumns(columnCount: number): void {
  if (columnCount > 2000) process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=30');
}

let collect: (() => void) | undefined;

/** Frees what a huge row left behind. V8 would wait until several more had passed. */
export function collectGarbage(): void {
  if (!collect) {
    process.getBuiltinModule('node:v8').setFlagsFromString('--expose-gc');
    collect = process.getBuiltinModule('node:vm').runInNewContext('gc') as () => void;
  }
  collect();
}
