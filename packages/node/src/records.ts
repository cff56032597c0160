// Records, and their form in JSON.

import { refuseUnknown } from "./options.js";

/** A request may take 16 MiB. */
const BATCH_BYTES = 8 * 1024 * 1024;
const BATCH_RECORDS = 100_000;

/** Text is written as UTF-8. */
export type Data = string | Uint8Array | null;

export interface NewRecord {
  key?: Data;
  /** A record without a value is a tombstone. */
  value?: Data;
  headers?: { readonly [name: string]: Data } | readonly (readonly [string, Data])[];
  partition?: number;
  timestampMs?: number;
}

/** A record, or only its value. */
export type RecordLike = NewRecord | string | Uint8Array;

/** A record as it is stored. Its bytes are `Buffer`s. */
export interface StoredRecord {
  partition: number;
  offset: number;
  timestampMs: number | null;
  key: Uint8Array | null;
  value: Uint8Array | null;
  /** The key, if the record has one that is UTF-8. */
  keyStr: string | null;
  /** The value, if the record has one that is UTF-8. */
  valueStr: string | null;
  headers: [string, Uint8Array | null][];
}

export interface RecordJson {
  partition: number;
  offset: number;
  timestamp_ms: number;
  key: string | null;
  value: string | null;
  key_base64: string | null;
  value_base64: string | null;
  headers: { key: string; value_base64: string | null }[];
}

/** Splits the records into batches that each fit a request. */
export function batchesOfJson(records: readonly RecordLike[]): object[][] {
  const batches: object[][] = [[]];
  let size = 0;
  for (const record of records.map(recordToJson)) {
    if (size > BATCH_BYTES || batches[batches.length - 1].length === BATCH_RECORDS) {
      batches.push([]);
      size = 0;
    }
    batches[batches.length - 1].push(record);
    size += JSON.stringify(record).length;
  }
  return batches;
}

function recordToJson(record: RecordLike): object {
  const isValue = typeof record === "string" || ArrayBuffer.isView(record);
  const fields: NewRecord = isValue ? { value: record } : record;
  if (typeof fields !== "object" || fields === null || Array.isArray(fields)) {
    throw new TypeError("a record is a string, a Uint8Array, or an object such as { key, value }");
  }
  const { key, value, headers = [], partition, timestampMs, ...rest } = fields;
  refuseUnknown(rest);
  const pairs: [string, Data][] = Array.isArray(headers) ? headers : Object.entries(headers);
  return {
    key_base64: encode(key),
    value_base64: encode(value),
    headers: pairs.map(([name, data]) => ({ key: name, value_base64: encode(data) })),
    partition,
    timestamp_ms: timestampMs,
  };
}

export function recordFromJson(record: RecordJson): StoredRecord {
  return {
    partition: record.partition,
    offset: record.offset,
    timestampMs: record.timestamp_ms < 0 ? null : record.timestamp_ms,
    key: decode(record.key_base64),
    value: decode(record.value_base64),
    keyStr: record.key,
    valueStr: record.value,
    headers: record.headers.map((header) => [header.key, decode(header.value_base64)]),
  };
}

function encode(data: Data | undefined): string | null {
  if (data === undefined || data === null) return null;
  if (typeof data !== "string" && !ArrayBuffer.isView(data)) {
    throw new TypeError("a key, a value or a header is a string, a Uint8Array or null");
  }
  return Buffer.from(data).toString("base64");
}

function decode(text: string | null): Uint8Array | null {
  return text === null ? null : Buffer.from(text, "base64");
}
