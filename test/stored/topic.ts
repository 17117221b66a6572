import { once } from 'node:events';
import { connect } from 'node:net';
import { type KafkaMock, startKafka } from '../rig/kafka.js';
import type { Site } from './site.js';

/** Gives the site the connection `bus`, with the topic `orders` in two partitions, for the time of `work`. */
export async function withTopic(site: Site, work: (kafka: KafkaMock) => Promise<void>): Promise<void> {
  const kafka = await startKafka();
  try {
    await kafka.createTopic(2, 'orders');
    site.connect('bus', `kafka://${kafka.servers}`);
    // A watermark names its cluster, and each mock makes up a new name.
    site.places['{{cluster}}'] = await clusterIdOf(kafka);
    await work(kafka);
  } finally {
    kafka.stop();
  }
}

/** Length, Metadata, version 2, a request id, no client id, no topics. `kcat -L` leaves out the cluster's id. */
const METADATA_REQUEST = ['0000000e', '0003', '0002', '00000001', 'ffff', '00000000'].join('');

async function clusterIdOf({ host, port }: KafkaMock): Promise<string> {
  const socket = connect(port, host);
  socket.write(METADATA_REQUEST, 'hex');
  const [reply] = await once(socket, 'data').finally(() => socket.destroy());
  return /mockCluster\w+/.exec(String(reply))![0];
}
