/// <reference lib="esnext.disposable" preserve="true" />
/** A Kafka-protocol broker for each of your tests. Begin with `Broker.start()`. */

export { type AttachOptions, Broker, Cluster, type StartOptions } from "./brokers.js";
export { ClatteringError, TimedOutError } from "./errors.js";
export type {
  ActionOptions,
  ActionReport,
  Group,
  Member,
  PartitionChange,
  Partitions,
  ResetTo,
  TopicPartition,
} from "./groups.js";
export type { Fault, FaultId, Node } from "./node.js";
export type { Data, NewRecord, RecordLike, StoredRecord } from "./records.js";
export type { Settings, WaitOptions } from "./server.js";
