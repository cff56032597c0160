// KafkaJS, speaking the line protocol of ../README.md. Usage: node client.js BOOTSTRAP
const { createInterface } = require("node:readline");
const { CompressionTypes, ConfigResourceTypes, Kafka, logLevel } = require("kafkajs");

const kafka = new Kafka({
  brokers: [process.argv[2]],
  logLevel: logLevel.WARN,
  // Standard output belongs to the protocol.
  logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
});
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };
const producer = kafka.producer();
const admin = kafka.admin();
const members = new Map();

async function subscribe(groupId, topic) {
  const consumer = kafka.consumer({ groupId });
  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: true });
  return consumer;
}

const commands = {
  version: () => [require("kafkajs/package.json").version],

  async produce(topic, partition, codec, ...values) {
    const messages = values.map((value) => ({ partition: Number(partition), value }));
    await producer.send({ topic, compression: codecs[codec], messages });
  },

  // KafkaJS reads only committed records unless told otherwise, and commits after each batch.
  async join(member, group, topic) {
    const consumer = await subscribe(group, topic);
    members.set(member, consumer);
    await consumer.run({
      eachMessage: async ({ message }) => console.log(`record ${member} ${message.value}`),
    });
  },

  async leave(member) {
    await members.get(member).disconnect();
  },

  async relay(group, from, to, outcome) {
    const consumer = await subscribe(group, from);
    const transactional = kafka.producer({ transactionalId: group, idempotent: true });
    try {
      await transactional.connect();
      const { offset, value } = await new Promise((resolve, reject) => {
        const eachMessage = async ({ message }) => resolve(message);
        consumer.run({ autoCommit: false, eachMessage }).catch(reject);
      });
      const transaction = await transactional.transaction();
      await transaction.send({ topic: to, messages: [{ value }] });
      const partitions = [{ partition: 0, offset: String(Number(offset) + 1) }];
      await transaction.sendOffsets({
        consumerGroupId: group,
        topics: [{ topic: from, partitions }],
      });
      await transaction[outcome]();
    } finally {
      await Promise.all([consumer.disconnect(), transactional.disconnect()]);
    }
  },

  async brokers() {
    const { brokers } = await admin.describeCluster();
    return brokers.map(({ host, port }) => `${host}:${port}`);
  },

  async "create-topic"(topic, count) {
    await admin.createTopics({ topics: [{ topic, numPartitions: Number(count) }] });
  },

  topics: () => admin.listTopics(),

  async partitions(topic) {
    const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
    return [topics[0].partitions.length];
  },

  async grow(topic, count) {
    await admin.createPartitions({ topicPartitions: [{ topic, count: Number(count) }] });
  },

  async "set-config"(topic, name, value) {
    const configEntries = [{ name, value }];
    await admin.alterConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries }],
    });
  },

  async config(topic, name) {
    const { resources } = await admin.describeConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames: [name] }],
    });
    return [resources[0].configEntries[0].configValue];
  },

  async "delete-records"(topic, offset) {
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset }] });
  },

  async offsets(topic) {
    const offsets = await admin.fetchTopicOffsets(topic);
    const { low, high } = offsets.find(({ partition }) => partition === 0);
    return [low, high];
  },

  async groups() {
    const { groups } = await admin.listGroups();
    return groups.map(({ groupId }) => groupId);
  },

  async members(group) {
    const { groups } = await admin.describeGroups([group]);
    return [groups[0].members.length];
  },

  async committed(groupId, topic) {
    const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [topic] });
    return [partitions.find(({ partition }) => partition === 0).offset];
  },

  async "delete-group"(group) {
    await admin.deleteGroups([group]);
  },

  async "delete-topic"(topic) {
    await admin.deleteTopics({ topics: [topic] });
  },
};

async function serve() {
  await Promise.all([producer.connect(), admin.connect()]);
  for await (const line of createInterface({ input: process.stdin })) {
    const [command, ...args] = line.split(" ");
    try {
      const words = (await commands[command](...args)) ?? [];
      console.log(["ok", ...words].join(" "));
    } catch (error) {
      console.log(`error ${String(error).replaceAll("\n", " ")}`);
    }
  }
  process.exit();
}

serve();
