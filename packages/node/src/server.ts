// The calls that a single broker and a cluster have in common.

import {
  type ActionOptions,
  type ActionReport,
  actionToJson,
  type Group,
  groupFromJson,
  type Partitions,
  type ReportJson,
  type ResetTo,
  reportFromJson,
  resetToJson,
} from "./groups.js";
import type { Http } from "./http.js";
import { refuseUnknown } from "./options.js";
import {
  batchesOfJson,
  type RecordJson,
  type RecordLike,
  recordFromJson,
  type StoredRecord,
} from "./records.js";

export type Settings = { readonly [name: string]: string | number | boolean };

export interface WaitOptions {
  /** The default is 30 s. */
  timeoutMs?: number;
}

type Position = { partition: number; offset: number };
type Page = { records: RecordJson[]; next: Position | null };

// Jest's sandbox lacks this symbol on Node 20 and 22, where it has this value.
(Symbol as { asyncDispose: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");

export abstract class Server {
  /** The addresses for a client's `bootstrap.servers`, with commas between them. */
  readonly bootstrap: string;
  /** The same addresses as a list, for KafkaJS's `brokers`. */
  readonly brokers: string[];
  /** The address of the web page and the HTTP routes, which `Broker.attach` takes. */
  readonly url: string;
  /** The address for a schema registry client. */
  readonly schemaRegistryUrl: string;
  /** @internal */
  protected readonly http: Http;

  /** @internal */
  protected constructor(http: Http, bootstrap: string) {
    this.bootstrap = bootstrap;
    this.brokers = bootstrap.split(",");
    this.url = http.url;
    this.schemaRegistryUrl = http.url;
    this.http = http;
  }

  /** Ends the process and removes its data. A broker that you attached to keeps running. */
  async close(): Promise<void> {
    await this.http.process?.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Returns the latest warnings of a broker that you started. */
  log(): string {
    return this.http.process?.log() ?? "";
  }

  /** Closes every connection and refuses new ones. The data and the faults are kept. */
  async stop(): Promise<void> {
    await this.http.post(["stop"]);
  }

  /** Stops what runs, and starts it again on the same addresses and data. */
  async restart(): Promise<void> {
    await this.http.post(["restart"]);
  }

  /** Goes back to the starting state, and closes every client's connection. */
  async reset(): Promise<void> {
    await this.http.post(["reset"]);
  }

  /** Moves the broker's clock ahead, and resolves once all that is due has happened. */
  async advanceClock(ms: number): Promise<void> {
    await this.http.post(["clock", "advance"], { ms });
  }

  /** Returns the broker's time, for a producer's timestamps after `advanceClock`. */
  async nowMs(): Promise<number> {
    return (await this.http.get<{ now_ms: number }>(["clock"])).now_ms;
  }

  async clearFaults(): Promise<void> {
    await this.http.delete(["faults"]);
  }

  /** Returns the address and short retry delays, under librdkafka's names. */
  clientSettings(): Promise<{ [name: string]: string }> {
    return this.#settings({});
  }

  /** Adds the settings of a member that starts at the earliest offset, with short timers. */
  consumerSettings(
    group: string,
    protocol: "classic" | "consumer" = "classic",
  ): Promise<{ [name: string]: string }> {
    return this.#settings({ group, protocol });
  }

  async #settings(query: { [name: string]: string }): Promise<{ [name: string]: string }> {
    const { settings } = await this.http.get<{ settings: object }>(["client-settings"], query);
    return { ...settings, "bootstrap.servers": this.bootstrap };
  }

  /** Creates a topic. The call fails if the topic exists. */
  async createTopic(topic: string, partitions = 1, configs: Settings = {}): Promise<void> {
    const texts = Object.entries(configs).map(([name, value]) => [name, String(value)]);
    await this.http.post(["topics"], { topic, partitions, configs: Object.fromEntries(texts) });
  }

  /** Writes records as a producer would, except that no fault applies. */
  async produce(topic: string, records: readonly RecordLike[]): Promise<void> {
    if (!Array.isArray(records)) throw new TypeError("produce takes an array of records");
    for (const batch of batchesOfJson(records)) {
      await this.http.post(["topics", topic, "records"], { records: batch });
    }
  }

  /** Returns what a `read_committed` consumer would get now, by partition and then by offset. */
  async records(topic: string): Promise<StoredRecord[]> {
    const pages = [await this.#page(topic)];
    for (let { next } = pages[0]; next; { next } = pages[pages.length - 1]) {
      pages.push(await this.#page(topic, next));
    }
    return pages.flatMap((page) => page.records).map(recordFromJson);
  }

  #page(topic: string, from?: Position): Promise<Page> {
    return this.http.get(["topics", topic, "records"], from);
  }

  async group(group: string): Promise<Group> {
    return groupFromJson(await this.http.get(["groups", group]));
  }

  /**
   * Waits until the group has exactly this many members, and no rebalance is under way.
   * A share group must also have a start offset in each of its partitions.
   */
  waitUntilStable(group: string, members: number, options: WaitOptions = {}): Promise<void> {
    return this.#wait(group, { until: "stable", members }, options);
  }

  /**
   * Waits until the group has committed past every record of its topics.
   * A share group must have finished every record, and have none in flight.
   */
  waitUntilCaughtUp(group: string, options: WaitOptions = {}): Promise<void> {
    return this.#wait(group, { until: "caught_up" }, options);
  }

  async #wait(group: string, goal: object, { timeoutMs, ...rest }: WaitOptions): Promise<void> {
    refuseUnknown(rest);
    await this.http.post(["groups", group, "wait"], { ...goal, timeout_ms: timeoutMs });
  }

  /** Removes each member whose member id, instance id or client id is `member`. */
  async evict(group: string, member: string): Promise<void> {
    await this.http.post(["groups", group, "evict"], { member });
  }

  /** Makes a classic group rejoin, or raises a KIP-848 group's epoch. */
  async forceRebalance(group: string): Promise<void> {
    await this.http.post(["groups", group, "force-rebalance"]);
  }

  /** Takes the partitions away from the members, until they are resumed. */
  async pause(
    group: string,
    options: ActionOptions & { topics?: Partitions } = {},
  ): Promise<ActionReport> {
    return reportFromJson(await this.http.post(["groups", group, "pause"], actionToJson(options)));
  }

  async resume(
    group: string,
    options: { topics?: Partitions; dryRun?: boolean } = {},
  ): Promise<ActionReport> {
    return reportFromJson(await this.http.post(["groups", group, "resume"], actionToJson(options)));
  }

  /** Moves the group's commits, and makes its members read on from there. */
  async resetOffsets(
    group: string,
    to: ResetTo,
    options: ActionOptions & { topics?: Partitions } = {},
  ): Promise<ActionReport> {
    const body = { ...actionToJson(options), ...resetToJson(to) };
    return reportFromJson(await this.http.post(["groups", group, "reset-offsets"], body));
  }

  /** Steps over the first record after the group's commit, and can copy it to a topic. */
  async skip(
    group: string,
    topic: string,
    partition: number,
    { atOffset, copyTo, ...options }: ActionOptions & { atOffset?: number; copyTo?: string } = {},
  ): Promise<ActionReport> {
    const body = { ...actionToJson(options), topic, partition, offset: atOffset, copy_to: copyTo };
    type Reply = ReportJson & { record: { offset: number } };
    const reply = await this.http.post<Reply>(["groups", group, "skip"], body);
    // The reply has the record only in a form for display.
    const { offset } = reply.record;
    const { records } = await this.#page(topic, { partition, offset });
    const found = records.find((it) => it.partition === partition && it.offset === offset);
    return { ...reportFromJson(reply), skipped: found ? recordFromJson(found) : null };
  }
}
