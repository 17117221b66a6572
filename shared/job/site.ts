import { InvalidJobError } from '../base/errors.js';
import { counted } from '../base/wording.js';

export interface Place {
  readonly file: string;
  readonly line: number;
}

/** Where each key of an object, or item of a list, was written. */
export const placesWithin = new WeakMap<object, Map<PropertyKey, Place>>();

const MOST_FAULTS_SHOWN = 50;

/** What is wrong with a value such as `<your host>`, whatever its key wants. */
export function placeholderFault(value: unknown): string | undefined {
  const isPlaceholder = typeof value === 'string' && /(^|")<\w[^<>]*>("|$)/.test(value);
  return isPlaceholder ? 'Needs a value in place of the <...> placeholder.' : undefined;
}

/** What was found in one job file, so that all of it can be told at once. */
export class Findings {
  readonly unusedKeys = new Set<string>();
  private readonly faults = new Map<string, Place>();

  add(place: Place, path: string, message: string): void {
    this.faults.set(`${place.file}:${place.line}: ${path && `${path}: `}${message}`, place);
  }

  /** A fault that belongs to no line. */
  addGeneral(message: string): void {
    this.faults.set(message, { file: '', line: 0 });
  }

  throwFaults(): void {
    if (this.faults.size === 0) return;
    const lines = [...this.faults]
      .sort(([, a], [, b]) => (a.file === b.file ? a.line - b.line : a.file < b.file ? -1 : 1))
      .map(([line]) => line);
    const hidden = lines.splice(MOST_FAULTS_SHOWN).length;
    if (hidden > 0) lines.push(`and ${counted(hidden, 'more fault')}`);
    throw new InvalidJobError(lines.join('\n'));
  }
}

/** A value in a job file, with the means to report on it. */
export class Site {
  constructor(
    private readonly findings: Findings,
    readonly value: unknown,
    private readonly place: Place,
    private readonly path = '',
  ) {}

  /** A key that the file lacks takes the line of the nearest thing that it has. */
  at(...keys: readonly PropertyKey[]): Site {
    return keys.reduce<Site>((site, key) => {
      const holder = Object(site.value) as Record<PropertyKey, unknown>;
      const step = typeof key === 'number' ? `[${key}]` : `${site.path && '.'}${String(key)}`;
      const place = placesWithin.get(holder)?.get(key) ?? site.place;
      return new Site(site.findings, holder[key], place, site.path + step);
    }, this);
  }

  /** The items of a key that takes one value or a list. */
  each<T>(items: T | readonly T[] | undefined): [T, Site][] {
    if (items === undefined) return [];
    if (!Array.isArray(items)) return [[items as T, this]];
    return items.map((item: T, index) => [item, this.at(index)]);
  }

  reportingTo(findings: Findings): Site {
    return new Site(findings, this.value, this.place, this.path);
  }

  fault(message: string): undefined {
    this.findings.add(this.place, this.path, placeholderFault(this.value) ?? message);
  }

  markUnused(): void {
    this.findings.unusedKeys.add(this.path);
  }

  /** Runs `read`, and turns its refusal into a fault of this site. */
  attempt<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof InvalidJobError)) throw error;
      return this.fault(error.message);
    }
  }

  /** Converts the value of an optional key. A blank text counts as absent, as it does in BitSail. */
  convert<V, T>(value: V | undefined, read: (value: V) => T): T | undefined {
    if (value === undefined || (typeof value === 'string' && value.trim() === '')) return undefined;
    return this.attempt(() => read(value));
  }
}
