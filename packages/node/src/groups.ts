// What the broker reports about a group, and the actions on a group.

import { refuseUnknown } from "./options.js";
import type { StoredRecord } from "./records.js";

export interface TopicPartition {
  topic: string;
  partition: number;
}

export interface Member {
  memberId: string;
  clientId: string;
  instanceId: string | null;
  partitions: TopicPartition[];
}

/** A group at one moment. */
export interface Group {
  /** The state as Kafka spells it, such as `Stable` or `Empty`. */
  state: string;
  /** The generation, or under KIP-848 the group's epoch. */
  generation: number;
  members: Member[];
  /**
   * The number of offsets that the group has yet to commit, or a share group to finish. It is null
   * if the group has neither a commit nor a start offset.
   */
  lag: number | null;
  paused: TopicPartition[];
  /** Returns the committed offset, which is the next one to read. */
  committed(topic: string, partition: number): number | null;
  /** Returns a share group's start offset. The group has finished every record before it. */
  startOffset(topic: string, partition: number): number | null;
  /** The number of records that a share group has delivered and not finished, or else null. */
  inFlight: number | null;
}

/** Whole topics, or some of a topic's partitions. */
export type Partitions = readonly (string | { topic: string; partitions?: readonly number[] })[];

export type ResetTo =
  "earliest" | "latest" | { offset: number } | { timestampMs: number } | { shiftBy: number };

export interface ActionOptions {
  /** Only reports what the action would do. */
  dryRun?: boolean;
  /** How long to wait for the members to give up their partitions. The default is 30 s. */
  timeoutMs?: number;
  /** Evicts the members that have not given up their partitions in time, instead of failing. */
  evict?: boolean;
}

export interface PartitionChange extends TopicPartition {
  oldOffset: number | null;
  /** This is null for a pause and for a resume. */
  newOffset: number | null;
}

/** What an action on a group has done, or would do after a dry run. */
export interface ActionReport {
  partitions: PartitionChange[];
  /** The ids of the members that were evicted. */
  evicted: string[];
  /** The group had no commit in these partitions, and will read them from the earliest offset. */
  fromEarliest: TopicPartition[];
  /** The record that a skip steps over. */
  skipped: StoredRecord | null;
  /** Where that record's copy is. */
  copy: (TopicPartition & { offset: number }) | null;
}

export interface GroupJson extends Pick<Group, "state" | "generation" | "lag"> {
  in_flight_count?: number | null;
  members: {
    member_id: string;
    client_id: string;
    instance_id: string | null;
    partitions: TopicPartition[];
  }[];
  partitions: (TopicPartition & {
    committed_offset: number | null;
    start_offset?: number | null;
    paused: boolean;
  })[];
}

export interface ReportJson {
  partitions: (TopicPartition & { old_offset: number | null; new_offset: number | null })[];
  evicted: { member_id: string }[];
  from_earliest: TopicPartition[];
  copy?: ActionReport["copy"];
}

export function groupFromJson(group: GroupJson): Group {
  const { state, generation, lag, members, partitions } = group;
  const find = (topic: string, partition: number) =>
    partitions.find((it) => it.topic === topic && it.partition === partition);
  const name = ({ topic, partition }: TopicPartition) => ({ topic, partition });
  return {
    state,
    generation,
    lag,
    members: members.map((member) => ({
      memberId: member.member_id,
      clientId: member.client_id,
      instanceId: member.instance_id,
      partitions: member.partitions,
    })),
    paused: partitions.filter((it) => it.paused).map(name),
    committed: (topic, partition) => find(topic, partition)?.committed_offset ?? null,
    startOffset: (topic, partition) => find(topic, partition)?.start_offset ?? null,
    inFlight: group.in_flight_count ?? null,
  };
}

export function reportFromJson(report: ReportJson): ActionReport {
  return {
    partitions: report.partitions.map(({ topic, partition, old_offset, new_offset }) => ({
      topic,
      partition,
      oldOffset: old_offset,
      newOffset: new_offset,
    })),
    evicted: report.evicted.map((member) => member.member_id),
    fromEarliest: report.from_earliest,
    skipped: null,
    copy: report.copy ?? null,
  };
}

export function actionToJson(options: ActionOptions & { topics?: Partitions }) {
  const { topics, dryRun, timeoutMs, evict, ...rest } = options;
  refuseUnknown(rest);
  return {
    topics: topics?.map((topic) => (typeof topic === "string" ? { topic } : topic)),
    dry_run: dryRun,
    timeout_ms: timeoutMs,
    evict,
  };
}

export function resetToJson(to: ResetTo): object {
  if (typeof to === "string") return { [`to_${to}`]: true };
  const { offset, timestampMs, shiftBy, ...rest } = to as { [name: string]: number };
  refuseUnknown(rest);
  return { to_offset: offset, to_timestamp_ms: timestampMs, shift_by: shiftBy };
}
