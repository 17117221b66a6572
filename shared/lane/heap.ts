/** The most that V8 itself would choose. */
const HEAP_GROWTH_PERCENT = 300;

/**
 * V8 counts the buffers that pass through a lane against a limit that it takes from the small heap beside them,
 * and so collects the whole heap every 20 MB or so. This makes that rare. Call it once the program is loaded,
 * since a changed flag voids the compiled code that Node's own modules come with.
 */
export function relaxGarbageCollector(): void {
  process.getBuiltinModule('node:v8').setFlagsFromString(`--heap-growing-percent=${HEAP_GROWTH_PERCENT}`);
}
