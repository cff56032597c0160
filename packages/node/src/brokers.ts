// Starts a broker or a cluster, or attaches to a broker that runs.

import { ClatteringError } from "./errors.js";
import { Http, type Path } from "./http.js";
import { type Fault, type FaultId, type Node, nodeAt } from "./node.js";
import { refuseUnknown } from "./options.js";
import { BrokerProcess } from "./process.js";
import { Server, type Settings } from "./server.js";

export interface StartOptions {
  /** Topics with their numbers of partitions, or only their names. */
  topics?: { readonly [name: string]: number } | readonly string[];
  /** Broker settings, under Kafka's names. */
  settings?: Settings;
  /** Fixes the Kafka port. A cluster's brokers get consecutive ports. */
  port?: number;
  /** The path of a file of topics and records. */
  seed?: string;
  /** Maps names to passwords, and makes every client log in. This package uses the first. */
  users?: { readonly [name: string]: string };
}

export interface AttachOptions {
  /** Give this if your clients must use another address than the broker names. */
  bootstrap?: string;
}

/** A broker. Declare it with `await using`, or call `close`. */
export class Broker extends Server implements Node {
  readonly id: number;
  readonly #node: Node;

  /** @internal */
  private constructor(http: Http, bootstrap: string, id: number) {
    super(http, bootstrap);
    this.id = id;
    this.#node = nodeAt(http, [], id, bootstrap);
  }

  /** Starts a broker on loopback with temporary data, and resolves once it serves. */
  static async start(options: StartOptions = {}): Promise<Broker> {
    return new Broker(...(await launch(1, options)), 1);
  }

  /** Attaches to a shared broker by its HTTP address, which may have a `USER:PASSWORD@`. */
  static async attach(url: string, { bootstrap, ...rest }: AttachOptions = {}): Promise<Broker> {
    refuseUnknown(rest);
    const http = new Http(url);
    const { nodes } = await http.get<{ nodes: { id: number }[] }>(["nodes"]);
    const { settings } = await http.get<{ settings: Settings }>(["client-settings"]);
    return new Broker(http, bootstrap ?? String(settings["bootstrap.servers"]), nodes[0].id);
  }

  inject(fault: Fault): Promise<FaultId> {
    return this.#node.inject(fault);
  }

  /** Returns how many requests the fault has applied to. */
  hits(fault: FaultId): Promise<number> {
    return this.#node.hits(fault);
  }

  /** Clears a fault. The call does nothing if this broker has no such fault. */
  clearFault(fault: FaultId): Promise<void> {
    return this.#node.clearFault(fault);
  }
}

/** Brokers with the ids 1, 2 and so on, each with a replica of every partition. */
export class Cluster extends Server {
  readonly nodes: readonly Node[];

  /** @internal */
  private constructor(http: Http, bootstrap: string) {
    super(http, bootstrap);
    this.nodes = this.brokers.map((it, index) => nodeAt(http, ["nodes", index + 1], index + 1, it));
  }

  /** Starts a cluster, and resolves once all its brokers serve. */
  static async start(brokers: number, options: StartOptions = {}): Promise<Cluster> {
    return new Cluster(...(await launch(brokers, options)));
  }

  node(id: number): Node {
    const found = this.nodes.find((node) => node.id === id);
    if (!found) throw new ClatteringError(`there is no node ${id}`);
    return found;
  }

  /** Starts the stopped brokers together, because each waits for a majority. */
  async startStopped(): Promise<void> {
    await this.http.post(["start"]);
  }

  /** Waits until the partition has a leader that runs. */
  leader(topic: string, partition: number): Promise<Node> {
    return this.#find(["topics", topic, "partitions", partition, "leader"]);
  }

  /** Waits until broker `to` leads. The other partitions of the same shard move too. */
  async moveLeader(topic: string, partition: number, to: number): Promise<void> {
    await this.http.post(["topics", topic, "partitions", partition, "leader"], { node: to });
  }

  coordinator(group: string): Promise<Node> {
    return this.#find(["groups", group, "coordinator"]);
  }

  async moveCoordinator(group: string, to: number): Promise<void> {
    await this.http.post(["groups", group, "coordinator"], { node: to });
  }

  async moveTransactionCoordinator(transactionalId: string, to: number): Promise<void> {
    await this.http.post(["transactions", transactionalId, "coordinator"], { node: to });
  }

  async #find(path: Path): Promise<Node> {
    return this.node((await this.http.get<{ node: number }>(path)).node);
  }
}

/** Starts the process, and returns a way to call it and its bootstrap addresses. */
async function launch(brokers: number, options: StartOptions): Promise<[Http, string]> {
  const { topics = [], settings = {}, port, seed, users = {}, ...rest } = options;
  refuseUnknown(rest);
  if (typeof topics !== "object") throw new TypeError("topics is an object such as { orders: 3 }");
  const joined = (pairs: object, sign: string) => Object.entries(pairs).map((it) => it.join(sign));
  const logins = joined(users, ":");
  const child = new BrokerProcess([
    `--brokers=${brokers}`,
    ...(Array.isArray(topics) ? topics : joined(topics, ":")).map((it) => `--topic=${it}`),
    ...joined(settings, "=").map((it) => `--set=${it}`),
    ...logins.map((it) => `--user=${it}`),
    ...(port ? [`--port=${port}`] : []),
    ...(seed ? [`--seed=${seed}`] : []),
  ]);
  const { bootstrap, http } = await child.ready();
  return [new Http(http, logins[0], child), bootstrap];
}
