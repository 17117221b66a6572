import type { DirtyGroup } from '../../contracts/report.js';
import type { Store } from '../../contracts/store.js';
import type { DirtyRow } from '../../transform/pipeline.js';

/** Users read these lines, so their format does not change with that of sailfan's own records. */
const LINE_FORMAT = 1;
const FILE_CHARACTERS = 4 * 1024 * 1024;

/** Keeps every dirty row of one fragment, as JSON Lines. */
export class Quarantine {
  readonly keys: string[] = [];
  private readonly groups = new Map<string, DirtyGroup>();
  private lines: string[] = [];
  private characters = 0;

  constructor(
    private readonly store: Store,
    private readonly keyPrefix: string,
  ) {}

  get counts(): DirtyGroup[] {
    return [...this.groups.values()];
  }

  async add(source: string, rows: readonly DirtyRow[]): Promise<void> {
    for (const row of rows) {
      const { column, reason } = row;
      const group = `${column}\n${reason}`;
      this.groups.set(group, { column, reason, count: (this.groups.get(group)?.count ?? 0) + 1 });
      const line = `${JSON.stringify({ format: LINE_FORMAT, source, ...row })}\n`;
      this.lines.push(line);
      this.characters += line.length;
      if (this.characters >= FILE_CHARACTERS) await this.flush();
    }
  }

  async flush(): Promise<void> {
    if (this.lines.length === 0) return;
    const key = `${this.keyPrefix}-${this.keys.length}.jsonl`;
    await this.store.put(key, Buffer.from(this.lines.join('')));
    this.keys.push(key);
    this.lines = [];
    this.characters = 0;
  }
}
