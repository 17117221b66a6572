import type { Target } from '../../contracts/destination.js';
import type { Services } from '../../contracts/services.js';
import type { SourceBatch } from '../../contracts/source.js';
import type { Overlap, OverlapFile } from '../../contracts/table-state.js';
import type { PipelineSpec } from '../../transform/spec.js';
import type { Input } from '../plan/plan.js';
import { CopiedRows } from './copied-rows.js';
import { Fingerprinter } from './fingerprints.js';
import { OverlapRecorder } from './recorder.js';

/** An overlap's file, with its watermark's place in the table's `watermarks`. */
export interface RecordedFile extends OverlapFile {
  readonly watermark: number;
}

/** Stands between a source and one table for one step. It drops the rows that are copied, and records the others. */
export class OverlapFilter {
  /** Set while an overlap is being read again. */
  copied?: CopiedRows;
  private recorder?: { readonly watermark: number; readonly of: OverlapRecorder };
  /** Set if batches end with a time column that the job does not copy. */
  private addedPlace?: number;
  private inputCount = 0;
  readonly files: RecordedFile[] = [];

  constructor(
    private readonly target: Target,
    private readonly keyPrefix: string,
    private readonly services: Pick<Services, 'store'>,
  ) {}

  async begin({ overlap }: Input, spec: PipelineSpec, maskKey: Uint8Array | undefined): Promise<void> {
    await this.finish();
    if (!overlap) return void (this.addedPlace = undefined);
    const { store } = this.services;
    const { watermark, timePlace, rereads } = overlap;
    const move = this.target.watermarks[watermark]!;
    const fingerprinterOf = ({ basis }: Overlap) => new Fingerprinter(basis, timePlace, spec, maskKey);
    this.addedPlace = timePlace < spec.flows.filter(({ added }) => !added).length ? undefined : timePlace;
    const last = rereads && (move.reopened ?? move.from!.overlap!);
    if (last) this.copied = await CopiedRows.load(last, fingerprinterOf(last), store);
    if (!move.to.overlap) return;
    const keyPrefix = `${this.keyPrefix}-${this.inputCount++}`;
    this.recorder = {
      watermark,
      of: new OverlapRecorder(move, timePlace, fingerprinterOf(move.to.overlap), store, keyPrefix),
    };
  }

  /** The batch's rows that no earlier run has copied. */
  async newRowsOf(read: SourceBatch): Promise<SourceBatch> {
    const batch = this.copied?.dropFrom(read) ?? read;
    await this.recorder?.of.add(batch);
    if (this.addedPlace === undefined) return batch;
    return { ...batch, dirty: batch.dirty.filter(({ column }) => column !== this.addedPlace) };
  }

  /** Stores what has been recorded, and adds it to `files`. */
  async finish(): Promise<void> {
    const { recorder } = this;
    this.close();
    await recorder?.of.flush();
    this.files.push(
      ...(recorder?.of.files.map((file) => ({ ...file, watermark: recorder.watermark })) ?? []),
    );
  }

  close(): void {
    this.copied?.close();
    this.copied = this.recorder = undefined;
  }
}
