import { GetObjectCommand, ListObjectsV2Command } from '@aws-sdk/client-s3';
import { callAws, DEFAULT_RETRY_POLICY, unlessNamed, type AwsError } from '../aws-calls.js';
import { createS3Client } from '../s3/bucket.js';
import { type SourceFile, fileChanged, type Entry, type Storage } from './storage.js';

const ADVICE: Record<string, string> = {
  NoSuchBucket: "The bucket does not exist. Correct the reader's path.",
  InvalidObjectState: 'The object is archived. Restore it, or leave it out of the path.',
};

export class S3Storage implements Storage {
  readonly blockBytes = 4 * 2 ** 20;
  readonly listsDeep = true;
  private readonly client = createS3Client(DEFAULT_RETRY_POLICY);

  async *list(folder: string, prefix: string, isDeep: boolean): AsyncGenerator<Entry> {
    const { Bucket, Key: folderKey } = addressOf(`${folder}/`);
    const input = { Bucket, Prefix: folderKey + prefix, Delimiter: isDeep ? undefined : '/' };
    let ContinuationToken: string | undefined;
    do {
      const command = new ListObjectsV2Command({ ...input, ContinuationToken });
      const page = await call('ListBucket', `${folder}/`, () => this.client.send(command));
      for (const { Prefix } of page.CommonPrefixes ?? []) yield { path: Prefix!.slice(folderKey.length, -1) };
      for (const { Key, Size, ETag } of page.Contents ?? []) {
        // The console makes an empty object to stand for a folder.
        if (Key!.endsWith('/')) continue;
        const file = { location: `s3://${Bucket}/${Key}`, sizeBytes: Size!, version: ETag! };
        yield { path: Key!.slice(folderKey.length), file };
      }
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken !== undefined);
  }

  read(file: SourceFile, start: number, end: number, abortSignal?: AbortSignal): Promise<Buffer> {
    const input = { ...addressOf(file.location), Range: `bytes=${start}-${end - 1}`, IfMatch: file.version };
    return call('GetObject', file.location, async () => {
      const reply = await unlessNamed(
        ['PreconditionFailed', 'NoSuchKey', 'InvalidRange'],
        this.client.send(new GetObjectCommand(input), { abortSignal }),
      );
      const bytes = await reply?.Body!.transformToByteArray();
      if (bytes?.length !== end - start) throw fileChanged(file);
      return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    });
  }

  close(): void {
    this.client.destroy();
  }
}

function addressOf(location: string): { Bucket: string; Key: string } {
  const slash = location.indexOf('/', 's3://'.length);
  return { Bucket: location.slice('s3://'.length, slash), Key: location.slice(slash + 1) };
}

function call<T>(action: string, subject: string, attempt: () => Promise<T>): Promise<T> {
  const advise = ({ name }: AwsError) => ADVICE[name];
  return callAws({ service: 'S3', action: `s3:${action}`, subject, advise }, DEFAULT_RETRY_POLICY, attempt);
}
