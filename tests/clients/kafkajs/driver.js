// Uses a cluster through KafkaJS. The command line is that of ../internal/cli, with the addition of count.
"use strict";

const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { parseArgs } = require("node:util");

const { CompressionCodecs, CompressionTypes, ConfigResourceTypes, Kafka } = require("kafkajs");

// KafkaJS itself has only gzip.
CompressionCodecs[CompressionTypes.Snappy] = require("kafkajs-snappy");
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy };

const flags = ["brokers", "topic", "group", "transactional-id", "codec", "records", "since", "to", "ca", "password"];
const { values: args, positionals } = parseArgs({
  options: { ...Object.fromEntries(flags.map((flag) => [flag, { type: "string" }])), idempotent: { type: "boolean" } },
  allowPositionals: true,
});
const { topic, "transactional-id": transactionalId } = args;

const kafka = new Kafka({
  brokers: args.brokers.split(","),
  ...(args.password && {
    ssl: { ca: readFileSync(args.ca) },
    sasl: { mechanism: "plain", username: "admin", password: args.password },
  }),
  // By default the log goes to the standard output, among the records.
  logCreator: () => (entry) => console.error(entry.label, JSON.stringify(entry.log)),
});

async function connected(client, use) {
  await client.connect();
  await use(client);
  await client.disconnect();
}

function withProducer(use) {
  const settings = transactionalId ? { transactionalId, idempotent: true, maxInFlightRequests: 1 } : { idempotent: args.idempotent };
  return connected(kafka.producer(settings), use);
}

// join hands each record to a function, until --records have come or SIGTERM does.
function join(handle, { autoCommit, onStart }) {
  return connected(kafka.consumer({ groupId: args.group ?? `${topic}-reader` }), async (consumer) => {
    await consumer.subscribe({ topic, fromBeginning: true });
    let left = Number(args.records ?? Infinity);
    await new Promise((resolve, reject) => {
      process.once("SIGTERM", resolve);
      consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error));
      const eachMessage = async (record) => {
        if (left > 0) await handle(record).catch(reject);
        if (--left === 0) resolve();
      };
      consumer.run({ autoCommit, eachMessage }).catch(reject);
      onStart?.(consumer);
    });
  });
}

const commands = {
  produce: () =>
    withProducer(async (producer) => {
      const messages = [];
      const send = (sender) => sender.send({ topic, compression: codecs[args.codec], messages: messages.splice(0) });
      for await (const line of createInterface({ input: process.stdin })) {
        const [field, value] = line.split("\t");
        if (value !== undefined) {
          messages.push({ partition: Number(field), value });
        } else if (transactionalId) {
          const transaction = await producer.transaction();
          await send(transaction);
          await (field === "abort" ? transaction.abort() : transaction.commit());
        }
      }
      if (messages.length > 0) await send(producer);
    }),

  // count writes the numbers from 0 on, --records of them in each send, until SIGTERM. It then prints how many it wrote.
  count: () =>
    withProducer(async (producer) => {
      let next = 0;
      let stopped = false;
      process.once("SIGTERM", () => (stopped = true));
      while (!stopped) {
        const messages = Array.from({ length: Number(args.records) }, () => ({ value: String(next++) }));
        await producer.send({ topic, messages });
      }
      console.log(`wrote ${next}`);
    }),

  // KafkaJS reads only in a group, so this is for a topic of one partition.
  read: () =>
    connected(kafka.admin(), async (admin) => {
      const [{ partition, offset }] = await admin.fetchTopicOffsetsByTimestamp(topic, Number(args.since));
      await join(async ({ message }) => console.log(`Offset:${message.offset}\t${message.key ?? ""}\t${message.value}`), {
        autoCommit: false,
        onStart: (consumer) => consumer.seek({ topic, partition, offset }),
      });
    }),

  consume: () => join(async ({ partition, message }) => console.log(`${partition}\t${message.value}`), { autoCommit: true }),

  copy: () =>
    withProducer((producer) => {
      const transact = async ({ partition, message }) => {
        const transaction = await producer.transaction();
        await transaction.send({ topic: args.to, messages: [{ value: message.value }] });
        const partitions = [{ partition, offset: String(Number(message.offset) + 1) }];
        await transaction.sendOffsets({ consumerGroupId: args.group, topics: [{ topic, partitions }] });
        await transaction.commit();
      };
      return join(transact, { autoCommit: false });
    }),

  admin: () =>
    connected(kafka.admin(), async (admin) => {
      const { topics } = await admin.fetchTopicMetadata();
      const partitions = topics.find(({ name }) => name === topic).partitions.length;
      const resource = { type: ConfigResourceTypes.TOPIC, name: topic };
      const { resources } = await admin.describeConfigs({ resources: [{ ...resource, configNames: ["retention.ms"] }] });
      console.log(`${partitions}\t${resources[0].configEntries[0].configValue}`);

      await admin.createPartitions({ topicPartitions: [{ topic, count: partitions + 1 }] });
      await admin.alterConfigs({ resources: [{ ...resource, configEntries: [{ name: "retention.ms", value: "-1" }] }] });
      const configEntries = [{ name: "cleanup.policy", value: "compact" }];
      await admin.createTopics({ topics: [{ topic: `${topic}-new`, numPartitions: 2, replicationFactor: 3, configEntries }] });
      await admin.deleteTopics({ topics: [`${topic}-old`] });
    }),
};

// Node exits 1 if this is rejected.
commands[positionals[0]]();
