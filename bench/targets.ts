import type { Result } from './measure.js';

/** A measured figure, and the bound that it must keep. */
export interface Target {
  readonly name: string;
  readonly value: number;
  readonly unit: 'x' | ' MB' | ' s' | ' USD' | '';
  readonly bound: 'at least' | 'at most';
  readonly limit: number;
}

export function memoryTarget({ peakBytes }: Result): Target {
  return atMost(384, 'peak memory', peakBytes / 1e6, ' MB');
}

export function atLeast(limit: number, name: string, value: number): Target {
  return { name, value, unit: 'x', bound: 'at least', limit };
}

export function atMost(limit: number, name: string, value: number, unit: Target['unit'] = 'x'): Target {
  return { name, value, unit, bound: 'at most', limit };
}
