import { COMMA, MINUS, SPACE } from '../../columns/ascii.js';
import type { ColumnType } from '../../columns/types.js';
import { type CellPrinter, scalarPrinter } from './scalar-printers.js';
import { bytesPrinter, escapingPrinter, Phrase } from './text-printers.js';

export type { CellPrinter };

/** A printer, and the fixed text on either side of what it prints. A row printer joins that to its own. */
export interface Framed {
  readonly print: CellPrinter;
  readonly before?: string;
  readonly after?: string;
}

const NINE = 0x39;
const NULL = new Phrase('null');
const TRUE = new Phrase('true');
const FALSE = new Phrase('false');
const JSON_ESCAPES = new Map(
  [...String.fromCharCode(...Array(SPACE).keys()), '"', '\\'].map((character) => [
    character,
    JSON.stringify(character).slice(1, -1),
  ]),
);

/** Prints a value's exact text. Strings and binary are their own bytes, and an array is JSON. */
export function cellPrinter(type: ColumnType): CellPrinter {
  switch (type.kind) {
    case 'string':
    case 'binary':
      return bytesPrinter();
    case 'boolean':
      return ({ words }, row, out) => (words[row] === 0 ? FALSE : TRUE).appendTo(out);
    case 'array':
      return jsonPrinter(type);
    default:
      return scalarPrinter(type);
  }
}

/** Prints a value as JSON. Numbers keep every digit, binary is Base64, and an instant ends in Z. */
export function jsonPrinter(type: ColumnType): CellPrinter {
  return withFrame(framedJson(type));
}

export function framedJson(type: ColumnType): Framed {
  switch (type.kind) {
    case 'string':
      return type.isJson ? { print: oneLinePrinter() } : quoted(escapingPrinter('"', JSON_ESCAPES));
    case 'binary':
      return quoted(({ bytes, words }, row, out) =>
        out.append(bytes.toString('base64', words[2 * row], words[2 * row + 1])),
      );
    case 'date':
      return quoted(scalarPrinter(type));
    case 'timestamp':
      return type.utc ? { ...quoted(isoPrinter(type)), after: 'Z"' } : quoted(scalarPrinter(type));
    case 'float':
    case 'double':
      return { print: floatPrinter(type) };
    case 'array':
      return { before: '[', print: elementsPrinter(jsonPrinter(type.element)), after: ']' };
    default:
      return { print: cellPrinter(type) };
  }
}

function quoted(print: CellPrinter): Framed {
  return { before: '"', print, after: '"' };
}

function withFrame({ print, before = '', after = '' }: Framed): CellPrinter {
  if (before + after === '') return print;
  const opening = new Phrase(before);
  const closing = new Phrase(after);
  return (vector, row, out) => {
    opening.appendTo(out);
    print(vector, row, out);
    closing.appendTo(out);
  };
}

function isoPrinter(type: ColumnType): CellPrinter {
  const print = scalarPrinter(type);
  return (vector, row, out) => {
    let space = out.length + 'yyyy-MM-dd'.length;
    print(vector, row, out);
    const { bytes } = out;
    while (bytes[space] !== SPACE) space++;
    bytes[space] = 0x54;
  };
}

/** JSON has no bare word for NaN and the infinities. */
function floatPrinter(type: ColumnType): CellPrinter {
  const print = scalarPrinter(type);
  const printQuoted = withFrame(quoted(print));
  return (vector, row, out) => {
    const start = out.length;
    print(vector, row, out);
    if (out.bytes[out.bytes[start] === MINUS ? start + 1 : start]! <= NINE) return;
    out.length = start;
    printQuoted(vector, row, out);
  };
}

/** In valid JSON a line break can only be space between values. */
function oneLinePrinter(): CellPrinter {
  const print = bytesPrinter();
  return (vector, row, out) => {
    const start = out.length;
    print(vector, row, out);
    const { bytes, length } = out;
    for (let at = start; at < length; at++) if (bytes[at]! < SPACE) bytes[at] = SPACE;
  };
}

function elementsPrinter(printElement: CellPrinter): CellPrinter {
  return ({ words, elements }, row, out) => {
    const first = words[2 * row]!;
    for (let element = first; element < words[2 * row + 1]!; element++) {
      if (element > first) out.reserve(1)[out.length++] = COMMA;
      if (elements!.present[element] === 0) NULL.appendTo(out);
      else printElement(elements!, element, out);
    }
  };
}
