import { unique } from '../../base/collections.js';
import type { Services } from '../../contracts/services.js';
import { warehouseKeys } from '../../store/paths.js';

/** A lane that dies frees its place this long after its last heartbeat. */
const LEASE_MS = 60_000;

/**
 * One of a server's limited places for readers, shared by all runs. A lane writes its lease and then
 * lists them all. Of two that do so at once at least one sees the other, so the limit is never passed.
 */
export class ConnectionLease {
  private key?: string;
  private readonly folder: string;

  constructor(
    server: string,
    private readonly holder: string,
    private readonly services: Pick<Services, 'store' | 'now'>,
  ) {
    this.folder = warehouseKeys.connectionLeases(server);
  }

  async take(limit: number): Promise<boolean> {
    // Looking first keeps a crowd of waiting lanes from filling the places with leases that they withdraw.
    if ((await this.otherHolders()) >= limit) return false;
    await this.renew();
    if ((await this.otherHolders()) < limit) return true;
    await this.release();
    return false;
  }

  async renew(): Promise<void> {
    const { store } = this.services;
    const former = this.key;
    this.key = `${this.folder}${this.holder}-${this.services.now() + LEASE_MS}`;
    await store.put(this.key, new Uint8Array(), { durable: false });
    if (former !== undefined && former !== this.key) await store.delete([former]);
  }

  async release(): Promise<void> {
    if (this.key !== undefined) await this.services.store.delete([this.key]);
  }

  private async otherHolders(): Promise<number> {
    const { store } = this.services;
    const leases = (await store.list(this.folder)).map(({ key }) => {
      const [holder, expiresAtMs] = key.slice(this.folder.length).split('-');
      return { key, holder, isLive: Number(expiresAtMs) > this.services.now() };
    });
    const expired = leases.filter((lease) => !lease.isLive).map((lease) => lease.key);
    if (expired.length > 0) await store.delete(expired);
    return unique(
      leases.filter(({ holder, isLive }) => isLive && holder !== this.holder).map(({ holder }) => holder),
    ).length;
  }
}
