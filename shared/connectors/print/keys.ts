import { NO_SERVER } from '../../contracts/connection.js';
import { writerColumns } from '../../job/build/columns.js';
import { parseValueConversion } from '../../job/column-type.js';
import { bitsailClass, writerClass, type WriterClass } from '../../job/connector.js';
import { writerKeys } from '../../job/schema/connector-keys.js';
import { connectorSection, flag, key, object, wholeNumber } from '../../job/schema/values.js';

export type PrintSettings = { readonly oneRowIn: number };

const schema = object({
  ...writerKeys,
  sample_write: key(flag, 'Prints only one row in every "sample_limit".'),
  sample_limit: key(wholeNumber(1), 'By default 5.'),
});

export const PRINT_WRITER: WriterClass = writerClass({
  aliases: [bitsailClass('legacy.print.sink.PrintSink'), bitsailClass('print.sink.PrintSink')],
  section: connectorSection(schema, 'content_type', 'batch_size'),
  build(part, context) {
    const { sample_write: isSampled, sample_limit: limit = 5 } = part.keys;
    const settings: PrintSettings = { oneRowIn: isSampled ? limit : 1 };
    return {
      sink: { kind: 'print', connection: NO_SERVER, settings },
      database: 'print',
      columns: writerColumns(part, context, parseValueConversion),
      mode: 'append',
    };
  },
});
