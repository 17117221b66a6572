import { InvalidJobError } from '../../base/errors.js';
import type { Target } from '../../contracts/destination.js';
import type { Services } from '../../contracts/services.js';
import { fingerprintOf } from '../../transform/lineage.js';

/** The mask key, for a table that needs one. A run must keep to the key that it was planned with. */
export async function maskKeyOf(
  { lineage }: Target,
  services: Pick<Services, 'maskKey'>,
): Promise<Uint8Array> {
  const hashed = lineage.masks.find(({ mask }) => mask === 'hash');
  const key = await services.maskKey();
  if ((hashed?.keyFingerprint ?? fingerprintOf(key)) === fingerprintOf(key)) return key;
  throw new InvalidJobError(
    'The mask key is not the one that this run began with, so one value would get two hashes. Resume the run with ' +
      'the old key, or start a new run.',
  );
}
