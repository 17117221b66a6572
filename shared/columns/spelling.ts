/** How the numbers and times in some text are spelled, whatever holds it. */
export type ValueSpelling = {
  /** Java patterns, which are tried before the usual spellings. */
  readonly datePatterns?: readonly string[];
  /** What a number in a date or timestamp column counts since 1970. */
  readonly epochUnit?: 'second' | 'millisecond';
  readonly hasDecimalComma?: boolean;
  /** The character between groups of three digits. */
  readonly thousandsMark?: string;
  /** The job does not say whether a point marks a fraction or thousands. */
  readonly isPointAssumed?: boolean;
  /** The text's delimiter. Files with semicolons mostly come from countries where 1.300 is 1300. */
  readonly delimiter?: string;
};
