import {
  AbortMultipartUploadCommand,
  CreateMultipartUploadCommand,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { unlessNamed } from '../aws-calls.js';
import type { StagedFile, Upload, UploadName } from '../store.js';
import { WriteQueue } from '../write-queue.js';
import { checksumOf, type Bucket } from './bucket.js';

const MIB = 2 ** 20;
/** Three parts on their way, and a fourth that is being filled or waits. */
const QUEUE_LIMIT_BYTES = 24 * MIB;

/** 8 MiB for a file's first 33 GB. Parts then grow, so that 10,000 of them hold 5 TB. */
export function partSizeBytes(partNumber: number): number {
  const doublings = Math.ceil(Math.max(0, partNumber - 4000) / 600);
  return Math.min(2048, 8 * 2 ** doublings) * MIB;
}

export async function abortUpload(bucket: Bucket, { key, uploadId }: UploadName): Promise<void> {
  await bucket.call('AbortMultipartUpload', key, () => {
    const command = new AbortMultipartUploadCommand({ ...bucket.addressOf(key), UploadId: uploadId });
    return unlessNamed(['NoSuchUpload'], bucket.client.send(command));
  });
}

/** A multipart upload that is left open. */
export class S3Upload implements Upload {
  private readonly queue = new WriteQueue(QUEUE_LIMIT_BYTES);
  private unsent: Uint8Array[] = [];
  private unsentBytes = 0;
  private sentBytes = 0;
  private partCount = 0;

  private constructor(
    private readonly bucket: Bucket,
    private readonly name: UploadName,
  ) {}

  static async begin(bucket: Bucket, key: string): Promise<S3Upload> {
    const { UploadId } = await bucket.call('PutObject', key, () =>
      bucket.client.send(
        new CreateMultipartUploadCommand({ ...bucket.addressOf(key), ChecksumAlgorithm: 'CRC32' }),
      ),
    );
    return new S3Upload(bucket, { key, uploadId: UploadId! });
  }

  async write(chunks: readonly Uint8Array[]): Promise<void> {
    for (const chunk of chunks) {
      this.unsent.push(chunk);
      this.unsentBytes += chunk.length;
    }
    await this.sendFullParts();
  }

  async finish(): Promise<StagedFile> {
    await this.sendFullParts();
    // Even an empty file needs a part.
    if (this.unsentBytes > 0 || this.partCount === 0) this.sendPart(this.unsentBytes);
    await this.queue.flush();
    return { ...this.name, sizeBytes: this.sentBytes };
  }

  async abort(): Promise<void> {
    this.unsent = [];
    this.unsentBytes = 0;
    // A part that is still on its way could outlive the abort, and be billed.
    await this.queue.waitForAll();
    await abortUpload(this.bucket, this.name);
  }

  private async sendFullParts(): Promise<void> {
    for (;;) {
      await this.queue.waitForRoom();
      const sizeBytes = partSizeBytes(this.partCount + 1);
      if (this.unsentBytes < sizeBytes) return;
      this.sendPart(sizeBytes);
    }
  }

  private take(sizeBytes: number): Buffer {
    const body = Buffer.concat(this.unsent, sizeBytes);
    let takenBytes = sizeBytes;
    this.unsent = this.unsent.flatMap((chunk) => {
      const rest = takenBytes < chunk.length ? [chunk.subarray(takenBytes)] : [];
      takenBytes = Math.max(0, takenBytes - chunk.length);
      return rest;
    });
    this.unsentBytes -= sizeBytes;
    return body;
  }

  private sendPart(sizeBytes: number): void {
    const { bucket, name } = this;
    const body = this.take(sizeBytes);
    const input = {
      ...bucket.addressOf(name.key),
      UploadId: name.uploadId,
      PartNumber: ++this.partCount,
      Body: body,
      ChecksumCRC32: checksumOf(body),
    };
    this.sentBytes += sizeBytes;
    this.queue.add(
      sizeBytes,
      bucket.call('PutObject', name.key, () =>
        bucket.client.send(withUnsignedBody(new UploadPartCommand(input))),
      ),
    );
  }
}

/** Spares a SHA-256 of every byte. The signature still covers the part's checksum. */
function withUnsignedBody(command: UploadPartCommand): UploadPartCommand {
  command.middlewareStack.add(
    (next) => (call) => {
      (call.request as { headers: Record<string, string> }).headers['x-amz-content-sha256'] =
        'UNSIGNED-PAYLOAD';
      return next(call);
    },
    { step: 'build' },
  );
  return command;
}
