// Each call, against a real broker and a real client.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { connect } from "node:net";
import { test } from "node:test";
import { Broker, Cluster, TimedOutError } from "clattering";
import { Kafka, logLevel, Partitioners } from "kafkajs";

const DAY_MS = 86_400_000;
const topics = { orders: 1 };

async function values(server: Broker | Cluster): Promise<(string | null)[]> {
  return (await server.records("orders")).map((record) => record.valueStr);
}

async function reach(address: string): Promise<void> {
  const [host, port] = address.split(":");
  const socket = connect(Number(port), host);
  await once(socket, "connect");
  socket.destroy();
}

function client({ brokers }: Broker): Kafka {
  const retry = { initialRetryTime: 10 };
  return new Kafka({ brokers, clientId: "worker", logLevel: logLevel.NOTHING, retry });
}

test("records come back exactly", async () => {
  await using broker = await Broker.start();
  await broker.createTopic("t", 2, { "retention.ms": -1 });
  const bytes = Buffer.from([255, 0]);
  await broker.produce("t", [
    { key: "", value: bytes, headers: { h: bytes, n: null }, partition: 1, timestampMs: 5 },
    { key: "käse", partition: 0 },
  ]);
  const [tombstone, binary] = await broker.records("t");
  assert.deepEqual([tombstone.keyStr, tombstone.value], ["käse", null]);
  assert.deepEqual(binary, {
    partition: 1,
    offset: 0,
    timestampMs: 5,
    key: Buffer.alloc(0),
    keyStr: "",
    value: bytes,
    valueStr: null,
    headers: Object.entries({ h: bytes, n: null }),
  });
});

test("more records than fit a request come back whole", async () => {
  await using broker = await Broker.start({ topics });
  const written = Array.from({ length: 140 }, (_, index) => `${index}`.padStart(100_000));
  await broker.produce("orders", written);
  assert.deepEqual(await values(broker), written);
});

test("a mistake is named", async () => {
  await using broker = await Broker.start({ topics });
  await assert.rejects(broker.createTopic("orders"), { status: 409, message: /orders/ });
  await assert.rejects(broker.inject({ api: "Prodcue", disconnect: true }), /Produce/);
  // @ts-expect-error
  await assert.rejects(broker.produce("orders", [{ vaule: "tea" }]), /vaule/);
  // @ts-expect-error
  await assert.rejects(Broker.start({ topic: "orders" }), /no option "topic"/);
});

test("a restart keeps the address and the data", async () => {
  await using broker = await Broker.start({ topics });
  await broker.produce("orders", ["tea"]);
  await broker.stop();
  await assert.rejects(reach(broker.bootstrap), /ECONNREFUSED/);
  await broker.restart();
  await reach(broker.bootstrap);
  assert.deepEqual(await values(broker), ["tea"]);
});

test("a fault counts its hits", async () => {
  await using broker = await Broker.start({ topics });
  const error = "NOT_ENOUGH_REPLICAS";
  const fault = await broker.inject({ error, clientId: "worker", api: "Produce", count: 2 });
  const producer = client(broker).producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await using _ = { [Symbol.asyncDispose]: () => producer.disconnect() };
  await producer.send({ topic: "orders", messages: [{ value: "tea" }] });
  assert.deepEqual([await broker.hits(fault), await values(broker)], [2, ["tea"]]);
  await broker.clearFault(fault);
  await broker.clearFault(fault);
  await assert.rejects(broker.hits(fault), /no such fault/);
});

test("a timeout says what the broker saw", async () => {
  await using broker = await Broker.start();
  const wait = broker.waitUntilCaughtUp("billing", { timeoutMs: 10 });
  await assert.rejects(wait, TimedOutError);
  await assert.rejects(wait, /"billing" to catch up: there is no such group/);
});

test("a running group is controlled", async () => {
  await using broker = await Broker.start({ topics });
  const groupId = "billing/eu ?#%";
  assert.equal((await broker.consumerSettings(groupId))["group.id"], groupId);
  const consumer = client(broker).consumer({ groupId, heartbeatInterval: 50, maxWaitTimeInMs: 50 });
  await using _ = { [Symbol.asyncDispose]: () => consumer.disconnect() };
  const seen: string[] = [];
  await broker.produce("orders", ["tea"]);
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => void seen.push(`${message.value}`) });
  await broker.waitUntilStable(groupId, 1);
  await broker.waitUntilCaughtUp(groupId);
  const group = await broker.group(groupId);
  assert.deepEqual([group.state, group.committed("orders", 0)], ["Stable", 1]);
  assert.deepEqual(group.members[0].partitions, [{ topic: "orders", partition: 0 }]);

  await broker.pause(groupId, { topics: [{ topic: "orders", partitions: [0] }] });
  assert.deepEqual((await broker.group(groupId)).paused, [{ topic: "orders", partition: 0 }]);
  await broker.produce("orders", ["poison", "jam"]);
  const report = await broker.skip(groupId, "orders", 0, { atOffset: 1, copyTo: "parked" });
  assert.deepEqual([report.skipped?.valueStr, report.copy?.topic], ["poison", "parked"]);
  await broker.resume(groupId, { topics: ["orders"] });
  await broker.waitUntilCaughtUp(groupId);

  const plan = await broker.resetOffsets(groupId, "earliest", { dryRun: true });
  assert.equal(plan.partitions[0].newOffset, 0);
  await broker.resetOffsets(groupId, { shiftBy: -1 });
  await broker.waitUntilCaughtUp(groupId);
  assert.deepEqual(seen, ["tea", "jam", "jam"]);

  const { generation } = await broker.group(groupId);
  await broker.forceRebalance(groupId);
  await broker.waitUntilStable(groupId, 1);
  assert.ok((await broker.group(groupId)).generation > generation);
  await broker.evict(groupId, "worker");
  const { members } = await broker.group(groupId);
  assert.ok(members.every((member) => member.memberId !== group.members[0].memberId));
});

test("moving the clock applies retention", async () => {
  await using broker = await Broker.start({ topics });
  await broker.produce("orders", ["tea"]);
  const before = await broker.nowMs();
  await broker.advanceClock(6 * DAY_MS);
  assert.equal(Math.floor(((await broker.nowMs()) - before) / DAY_MS), 6);
  assert.deepEqual(await values(broker), ["tea"]);
  await broker.advanceClock(2 * DAY_MS);
  assert.deepEqual(await values(broker), []);
});

test("a shared broker is reset to its seed", async () => {
  writeFileSync("my seed.jsonl", '{"topic": "orders", "value": "tea"}\n');
  await using owner = await Broker.start({ seed: "my seed.jsonl" });
  const shared = await Broker.attach(owner.url);
  assert.equal(shared.bootstrap, owner.bootstrap);
  await shared.produce("orders", ["jam"]);
  assert.deepEqual(await values(owner), ["tea", "jam"]);
  await shared.reset();
  await shared.close();
  assert.deepEqual(await values(owner), ["tea"]);
});

test("a broker with users needs a login", async () => {
  await using broker = await Broker.start({ topics, users: { ann: "p@ss word" } });
  await broker.produce("orders", ["tea"]);
  await assert.rejects(Broker.attach(broker.url), { status: 401 });
  const shared = await Broker.attach(broker.url.replace("//", "//ann:p%40ss%20word@"));
  assert.deepEqual(await values(shared), ["tea"]);
});

test("a cluster outlives a leader", async () => {
  await using cluster = await Cluster.start(3, { topics });
  await cluster.moveCoordinator("billing", 3);
  assert.equal((await cluster.coordinator("billing")).id, 3);
  await cluster.moveTransactionCoordinator("payments", 1);
  await cluster.moveLeader("orders", 0, 2);
  const leader = await cluster.leader("orders", 0);
  assert.equal(leader, cluster.node(2));

  const fault = await leader.inject({ disconnect: true, api: "Produce" });
  assert.equal(await leader.hits(fault), 0);
  await assert.rejects(cluster.node(1).hits(fault), /no such fault/);
  await cluster.clearFaults();

  await cluster.produce("orders", ["tea"]);
  await leader.stop();
  assert.notEqual((await cluster.leader("orders", 0)).id, 2);
  await cluster.startStopped();
  await reach(leader.bootstrap);
  assert.deepEqual(await values(cluster), ["tea"]);
});

test("a share group is awaited and described", async () => {
  await using broker = await Broker.start({ topics });
  // KafkaJS has no share consumer, so the broker's own binary is the worker.
  const file = process.platform === "win32" ? "clattering.exe" : "clattering";
  const binary = createRequire(import.meta.url).resolve(
    `clattering-${process.platform}-${process.arch}/bin/${file}`,
  );
  const flags = ["--share", "--group", "jobs", "--bootstrap-server", broker.bootstrap];
  const worker = spawn(binary, ["consume", "orders", ...flags], { stdio: "ignore" });
  await using _ = { [Symbol.asyncDispose]: async () => void worker.kill("SIGKILL") };
  await broker.waitUntilStable("jobs", 1);
  await broker.produce("orders", ["tea"]);
  await broker.waitUntilCaughtUp("jobs");
  const group = await broker.group("jobs");
  assert.deepEqual([group.startOffset("orders", 0), group.inFlight], [1, 0]);
  assert.equal(group.committed("orders", 0), null);
});

test("the schema registry takes a schema", async () => {
  await using broker = await Broker.start();
  const reply = await fetch(`${broker.schemaRegistryUrl}/subjects/s/versions`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ schema: '"long"' }),
  });
  assert.equal(((await reply.json()) as { id: number }).id, 1);
});
