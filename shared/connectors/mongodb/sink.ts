import type { Load, Sink, SinkOptions } from '../../contracts/sink.js';
import { DEFAULT_TIMEOUT_SECONDS } from '../../job/build/reader.js';
import type { WriterSettings } from './keys.js';
import { Link } from './link.js';
import { Shipment } from './shipment.js';
import { describeTarget, type TargetSpec } from './target.js';
import { DocumentWriter } from './write-documents.js';

export function createMongodbSink({
  writer,
  settings,
  connection,
}: SinkOptions<WriterSettings>): Sink<TargetSpec> {
  const link = new Link(connection, writer.database, DEFAULT_TIMEOUT_SECONDS, settings.writeConcern);
  const ship = <T>(
    load: Load<TargetSpec>,
    action: (shipment: Shipment) => Promise<T>,
    signal?: AbortSignal,
  ) => link.use((db) => action(new Shipment(db, load)), signal);

  return {
    describe: (request) => link.use((db) => describeTarget(db, settings, request)),
    createCheck({ spec }, fields) {
      const documents = new DocumentWriter(spec, fields);
      return (batch) => documents.check(batch);
    },
    prepare: (load) => ship(load, (shipment) => shipment.prepare()),
    loadPart: (load, part, signal) => ship(load, (shipment) => shipment.loadPart(part, signal), signal),
    async commit(load, signal) {
      await ship(load, (shipment) => shipment.commit(signal), signal);
      return [];
    },
    release: async (load) => ({ wasCommitted: await ship(load, (shipment) => shipment.release()) }),
    close: () => link.close(),
  };
}
