// The broker's process starts, stays apart from its surroundings, and leaves nothing behind. This
// file compiles to CommonJS, so it also shows that `require` works.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync } from "node:fs";
import http from "node:http";
import { connect } from "node:net";
import { resolve } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Broker } from "clattering";

async function isServing(address: string): Promise<boolean> {
  const [host, port] = address.split(":");
  const socket = connect(Number(port), host);
  const isOpen = await once(socket, "connect").then(Boolean, () => false);
  socket.destroy();
  return isOpen;
}

/** Runs a program that has started a broker, and returns once the broker serves. */
async function runWithBroker(rest: string) {
  const data = resolve(mkdtempSync("data-"));
  const env = { ...process.env, TMPDIR: data, TMP: data, TEMP: data };
  const program = `require("clattering").Broker.start().then((broker) => {
    ${rest}; console.log(broker.bootstrap); })`;
  const run = spawn(process.execPath, ["-e", program], { env, detached: true });
  const exit = once(run, "exit");
  const address = String(await once(run.stdout, "data")).trim();
  return { run, exit, address, data };
}

async function waitUntilGone(address: string, data: string): Promise<void> {
  const deadline = Date.now() + 30_000;
  while ((await isServing(address)) || readdirSync(data).length > 0) {
    assert.ok(Date.now() < deadline, "the broker or its data is still there");
    await setTimeout(10);
  }
}

function setVariables(variables: { [name: string]: string }): Disposable {
  Object.assign(process.env, variables);
  return {
    [Symbol.dispose]() {
      for (const name of Object.keys(variables)) delete process.env[name];
    },
  };
}

test("the command is the binary", () => {
  const manifest = require("clattering/package.json");
  const command = resolve("node_modules/clattering", manifest.bin.clattering);
  const run = (flag: string) => spawnSync(process.execPath, [command, flag], { encoding: "utf8" });
  assert.equal(run("--version").stdout.trim(), `clattering ${manifest.version}`);
  assert.equal(run("--typo").status, 2);
});

test("a failed start gives the broker's message", async () => {
  const start = Broker.start({ settings: { "num.partitions": "many" } });
  await assert.rejects(start, /did not start: .*num\.partitions/);
});

test("a missing binary is named", async () => {
  using _ = setVariables({ CLATTERING_BIN: resolve("absent") });
  await assert.rejects(Broker.start(), /cannot run .*absent/);
});

test("a fixed port is used or refused", async () => {
  await using first = await Broker.start();
  const port = Number(first.bootstrap.split(":")[1]);
  await assert.rejects(Broker.start({ port }), new RegExp(`${port}`));
  await first.close();
  await using second = await Broker.start({ port });
  assert.equal(second.bootstrap, first.bootstrap);
});

test("the developer's variables stay out", async () => {
  using _ = setVariables({ CLATTERING_SET: "num.partitions=many", KAFKA_SECRET: "1" });
  await (await Broker.start()).close();
  const settings = {
    "config.providers": "env",
    "config.providers.env.class": "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
    "num.partitions": `\${env:KAFKA_SECRET}`,
  };
  await assert.rejects(Broker.start({ settings }), /KAFKA_SECRET/);
});

test("calls avoid the global agent, where a proxy would be", async (t) => {
  t.mock.method(http.globalAgent, "createConnection", () => assert.fail("it was used"));
  await using broker = await Broker.start({ topics: ["orders"] });
  assert.deepEqual(await broker.records("orders"), []);
});

test("brokers that run at once are apart", async () => {
  const use = async (name: string) => {
    await using broker = await Broker.start();
    await broker.produce("orders", [name]);
    return (await broker.records("orders")).map((record) => record.valueStr);
  };
  assert.deepEqual(await Promise.all(["a", "b", "c"].map(use)), [["a"], ["b"], ["c"]]);
});

test("a forgotten broker lets the program end", { timeout: 60_000 }, async () => {
  const { exit, address, data } = await runWithBroker("");
  assert.deepEqual(await exit, [0, null]);
  await waitUntilGone(address, data);
});

test("a killed run leaves no broker and no data", { timeout: 60_000 }, async (t) => {
  // The program's child outlives it, until the output that they share is closed.
  const { run, address, data } = await runWithBroker(`process.stdin.resume();
    require("child_process").spawn(process.execPath, ["-e", "setInterval(() => fs.writeSync(1, ' '), 50)"],
      { stdio: ["ignore", 2, "ignore"], detached: true })`);
  t.after(() => run.stderr.destroy());
  assert.ok(run.pid && (await isServing(address)) && readdirSync(data).length > 0);
  process.kill(process.platform === "win32" ? run.pid : -run.pid, "SIGKILL");
  await waitUntilGone(address, data);
});
