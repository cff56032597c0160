// Confluent's JavaScript serializers, speaking the line protocol of ../../README.md.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createMutableRegistry, fromJson, toJson } from "@bufbuild/protobuf";
import confluent from "@confluentinc/schemaregistry";
import { Kafka, logLevel } from "kafkajs";
import { OrderSchema } from "./order_pb.js";

/** @typedef {import("@bufbuild/protobuf").JsonValue} JsonValue */

const [bootstrap, url] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING });
const registry = new confluent.SchemaRegistryClient({ baseURLs: [url] });
const { VALUE } = confluent.SerdeType;

const formats = {
  avro: { schemaType: "AVRO", suffix: "avsc", reference: "shop.Customer" },
  json: { schemaType: "JSON", suffix: "json", reference: "customer.json" },
};

/**
 * A schema that the serializer derives from a record has no references, so this registers one.
 * @param {string} topic
 * @param {typeof formats.avro} format
 */
async function registerWithReference(topic, { schemaType, suffix, reference }) {
  const subject = `customer.${suffix}`;
  const customer = { schemaType, schema: readFileSync(subject, "utf8") };
  await registry.register(subject, customer, false);
  const version = await registry.getVersion(subject, customer, false, false);
  const references = [{ name: reference, subject, version }];
  const schema = readFileSync(`order.${suffix}`, "utf8");
  await registry.register(`${topic}-value`, { schemaType, schema, references }, false);
}

/** @type {(name: string, topic: string, record: JsonValue) => Promise<Buffer>} */
async function serialize(name, topic, record) {
  if (name.startsWith("protobuf")) {
    const settings = { autoRegisterSchemas: true, registry: createMutableRegistry(OrderSchema) };
    const serializer = new confluent.ProtobufSerializer(registry, VALUE, settings);
    return serializer.serialize(topic, fromJson(OrderSchema, record));
  }
  const isAvro = name.startsWith("avro");
  const hasReferences = name.endsWith("references");
  if (hasReferences) await registerWithReference(topic, isAvro ? formats.avro : formats.json);
  const settings = hasReferences ? { useLatestVersion: true } : { autoRegisterSchemas: true };
  const Serializer = isAvro ? confluent.AvroSerializer : confluent.JsonSerializer;
  return new Serializer(registry, VALUE, settings).serialize(topic, record);
}

/** @type {(name: string, topic: string, value: Buffer) => Promise<JsonValue>} */
async function deserialize(name, topic, value) {
  if (name.startsWith("protobuf")) {
    const deserializer = new confluent.ProtobufDeserializer(registry, VALUE, {});
    return toJson(OrderSchema, await deserializer.deserialize(topic, value));
  }
  const isAvro = name.startsWith("avro");
  const Deserializer = isAvro ? confluent.AvroDeserializer : confluent.JsonDeserializer;
  return new Deserializer(registry, VALUE, {}).deserialize(topic, value);
}

/** @type {(topic: string, value: Buffer) => Promise<JsonValue>} */
async function produce(topic, value) {
  const producer = kafka.producer();
  await producer.connect();
  await producer.send({ topic, messages: [{ value }] });
  await producer.disconnect();
  return {};
}

/**
 * Reads the one record of each topic, in one consumer group.
 * @param {string[]} topics
 * @returns {Promise<Map<string, Buffer>>}
 */
async function consume(topics) {
  const values = new Map();
  if (topics.length === 0) return values;
  const consumer = kafka.consumer({ groupId: randomUUID() });
  await consumer.connect();
  await consumer.subscribe({ topics, fromBeginning: true });
  await new Promise((resolve) => {
    consumer.run({
      eachMessage: async ({ topic, message }) => {
        if (values.set(topic, message.value).size === topics.length) resolve(undefined);
      },
    });
  });
  await consumer.disconnect();
  return values;
}

/** @type {{case: string, topic: string, write?: JsonValue}[]} */
const requests = [];
for await (const line of createInterface({ input: process.stdin })) requests.push(JSON.parse(line));
const values = await consume(requests.filter(({ write }) => !write).map(({ topic }) => topic));
for (const { case: name, topic, write } of requests) {
  const reply = write
    ? serialize(name, topic, write).then((value) => produce(topic, value))
    : deserialize(name, topic, /** @type {Buffer} */ (values.get(topic)));
  console.log(JSON.stringify(await reply.catch((error) => ({ error: String(error) }))));
}
