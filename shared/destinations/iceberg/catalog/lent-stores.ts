import type { Store } from '../../../contracts/store.js';
import type { S3Access } from '../../../store/s3/bucket.js';
import { locationOfUri } from './table-files.js';

type Settings = Readonly<Record<string, string | undefined>>;

/** The part of a REST catalog's answer in which it may lend credentials for a table's files. */
export interface Loans {
  readonly config?: Settings;
  readonly 'storage-credentials'?: readonly { readonly prefix: string; readonly config: Settings }[];
}

/** For credentials that come with no end. The SDK asks again 5 minutes before it, and STS gives 15 at least. */
const ASSUMED_LIFE_MS = 15 * 60_000;

/** The Stores of one table whose catalog lends credentials. `reload` asks the catalog for new ones. */
export class LentStores {
  private readonly stores = new Map<string, Promise<Store>>();
  private readonly lentAtMs = Date.now();

  constructor(
    private readonly loans: Loans,
    private readonly reload: () => Promise<Loans>,
  ) {}

  /** Undefined if the catalog says nothing of how to reach this location. */
  storeOf(location: string, bucketUrl: string): Promise<Store> | undefined {
    const { prefix, settings } = loanFor(this.loans, location);
    if (!['s3.access-key-id', 's3.endpoint', 'client.region'].some((key) => settings[key])) return undefined;
    const id = `${bucketUrl} ${prefix}`;
    if (!this.stores.has(id)) this.stores.set(id, this.open(bucketUrl, location, settings));
    return this.stores.get(id);
  }

  private async open(bucketUrl: string, location: string, settings: Settings): Promise<Store> {
    const { S3Store } = await import('../../../store/s3/s3-store.js');
    let held = credentialsOf(settings, this.lentAtMs);
    const credentials = async () => {
      if (held.expiration.getTime() - Date.now() < 5 * 60_000)
        held = credentialsOf(loanFor(await this.reload(), location).settings, Date.now());
      return held;
    };
    const [endpoint, region] = [settings['s3.endpoint'], settings['client.region'] ?? settings['s3.region']];
    const access: S3Access = {
      ...(held.accessKeyId && { credentials }),
      ...(region && { region }),
      ...(endpoint && { endpoint }),
      ...(settings['s3.path-style-access'] === 'true' && { forcePathStyle: true }),
    };
    return new (class extends S3Store {
      /** Listing uploads is a right on the whole bucket, which is seldom lent. The bucket's lifecycle rule aborts them. */
      override listStaged = async () => [];
    })(bucketUrl, undefined, access);
  }
}

/** The loan with the longest prefix that fits wins over the table's general settings. */
function loanFor(loans: Loans, location: string): { prefix: string; settings: Settings } {
  const [best] = (loans['storage-credentials'] ?? [])
    .filter(({ prefix }) => location.startsWith(locationOfUri(prefix)))
    .sort((a, b) => b.prefix.length - a.prefix.length);
  return { prefix: best?.prefix ?? '', settings: { ...loans.config, ...best?.config } };
}

function credentialsOf(settings: Settings, lentAtMs: number) {
  return {
    accessKeyId: settings['s3.access-key-id'] ?? '',
    secretAccessKey: settings['s3.secret-access-key'] ?? '',
    sessionToken: settings['s3.session-token'],
    expiration: new Date(Number(settings['s3.session-token-expires-at-ms'] ?? lentAtMs + ASSUMED_LIFE_MS)),
  };
}
