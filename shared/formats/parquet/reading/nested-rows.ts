import { QUOTE } from '../../../columns/ascii.js';
import { TextBuffer } from '../../../columns/bytes.js';
import type { ColumnType } from '../../../columns/types.js';
import { Vector } from '../../../columns/vector.js';
import { jsonPrinter } from '../../text/cell-printers.js';
import { leavesOf, type Node } from './file-schema.js';
import type { OnFault } from './leaf-reader.js';
import type { NestedLeaf } from './nested-leaf.js';

/** Puts the next `count` rows together from their leaves, into a vector that is valid until the next call. */
export type Assemble = (count: number, onFault: OnFault) => Vector;

/** For lists, at any depth, of scalars. */
export function arrayAssembler(node: Node, leaf: NestedLeaf, type: ColumnType): Assemble {
  const output = new Vector(type);
  const nest: Vector[] = [];
  for (let part: Vector | undefined = output; part; part = part.elements) nest.push(part);
  const presentFrom = [node.definition];
  for (let part = node; part.kind !== 'leaf';) presentFrom.push((part = part.children[0]!).definition);

  return (count, onFault) => {
    const { values, faults, end } = leaf;
    const { width } = values;
    const [repetitions, definitions] = [leaf.repetitions.bytes, leaf.definitions.bytes];
    const counts = new Int32Array(nest.length);
    for (const vector of nest) {
      if (vector.elements) vector.reserve(end - leaf.at);
      else {
        // The values move down within the leaf's own words, over levels that are done with.
        vector.words = values.words;
        if (vector.present.length < values.present.length)
          vector.present = new Uint8Array(values.present.length);
      }
      vector.nullCount = 0;
      vector.bytes = values.bytes;
    }
    let level = leaf.at;
    for (; level < end && (repetitions[level] !== 0 || counts[0]! < count); level++) {
      const definition = definitions[level]!;
      for (let depth = repetitions[level]!; depth < nest.length; depth++) {
        const vector = nest[depth]!;
        const row = counts[depth]!++;
        if (depth > 0) nest[depth - 1]!.words[counts[depth - 1]! * 2 - 1] = row + 1;
        vector.present[row] = definition >= presentFrom[depth]! ? 1 : 0;
        if (vector.present[row] === 0) vector.nullCount++;
        if (vector.elements) vector.words[row * 2] = vector.words[row * 2 + 1] = counts[depth + 1]!;
        else
          for (let word = 0; word < width; word++)
            vector.words[row * width + word] = values.words[level * width + word]!;
        if (definition <= presentFrom[depth]!) break;
      }
      if (faults.size > 0 && faults.has(level) && output.present[counts[0]! - 1] === 1) {
        output.present[counts[0]! - 1] = 0;
        output.nullCount++;
        onFault(counts[0]! - 1, faults.get(level)!);
      }
    }
    leaf.at = level;
    return output;
  };
}

const [NULL, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, COMMA, COLON] = ['null', ...'[]{},:'].map(
  (text) => Buffer.from(text),
) as [Buffer, Buffer, Buffer, Buffer, Buffer, Buffer, Buffer];

/** A map or a struct is an object, and a list an array. `leaves` are in the order of `leavesOf`. */
export function jsonAssembler(root: Node, leaves: readonly NestedLeaf[], type: ColumnType): Assemble {
  const output = new Vector(type);
  const text = new TextBuffer();
  const put = (bytes: Buffer) => text.appendBytes(bytes, 0, bytes.length);
  const firstChunk = leavesOf(root)[0]!.chunk;
  let fault: Parameters<OnFault>[1] | undefined;

  /** Prints the node's next value, and moves its leaves past it. */
  function printerOf(node: Node): () => void {
    const own = leavesOf(node).map(({ chunk }) => leaves[chunk - firstChunk]!);
    const first = own[0]!;
    const printValue = valuePrinterOf(node, first, own);
    return () => {
      if (first.definitions.bytes[first.at]! >= node.definition) return printValue();
      put(NULL);
      for (const leaf of own) leaf.at++;
    };
  }

  function valuePrinterOf(node: Node, first: NestedLeaf, own: readonly NestedLeaf[]): () => void {
    if (node.kind === 'leaf') {
      const print = jsonPrinter(first.values.type);
      return () => {
        if (first.faults.size > 0) fault ??= first.faults.get(first.at);
        if (!fault) print(first.values, first.at, text);
        first.at++;
      };
    }
    const parts = node.children.map(printerOf);
    if (node.kind === 'struct') {
      const leads = node.members.map(({ name }, index) =>
        Buffer.from(`${index ? ',' : '{'}${JSON.stringify(name)}:`),
      );
      const members = node.members.map(({ child }) =>
        child === undefined ? () => put(NULL) : parts[child]!,
      );
      const dropped = parts.filter((part) => !members.includes(part));
      return () => {
        const start = text.length;
        for (const pass of dropped) pass();
        text.length = start;
        for (let index = 0; index < members.length; index++) {
          put(leads[index]!);
          members[index]!();
        }
        put(CLOSE_OBJECT);
      };
    }
    const isMap = node.kind === 'map';
    const printEntry = isMap ? () => printPair(parts[0]!, parts[1]!) : parts[0]!;
    return () => {
      put(isMap ? OPEN_OBJECT : OPEN_LIST);
      if (first.definitions.bytes[first.at] === node.definition) for (const leaf of own) leaf.at++;
      else {
        for (
          printEntry();
          first.at < first.end && first.repetitions.bytes[first.at] === node.repetition;
          printEntry()
        ) {
          put(COMMA);
        }
      }
      put(isMap ? CLOSE_OBJECT : CLOSE_LIST);
    };
  }

  /** JSON's keys are strings, so any other is quoted. */
  function printPair(printKey: () => void, printValue: () => void): void {
    const start = text.length;
    printKey();
    if (text.bytes[start] !== QUOTE) {
      const key = text.bytes.toString('utf8', start, text.length);
      text.length = start;
      text.append(JSON.stringify(key));
    }
    put(COLON);
    printValue();
  }

  const print = printerOf(root);
  const first = leaves[0]!;
  return (count, onFault) => {
    output.reserve(count);
    output.nullCount = text.length = 0;
    for (let row = 0; row < count; row++) {
      const isNull = first.definitions.bytes[first.at]! < root.definition;
      output.words[2 * row] = text.length;
      print();
      output.words[2 * row + 1] = text.length;
      output.present[row] = isNull || fault ? 0 : 1;
      if (isNull || fault) output.nullCount++;
      if (fault) onFault(row, fault);
      fault = undefined;
    }
    output.bytes = text.bytes;
    return output;
  };
}
