// The calls that concern one broker, whether it runs alone or in a cluster.

import { ClatteringError } from "./errors.js";
import type { Http, Path } from "./http.js";

/** A fault applies to every request until it is cleared, unless its fields narrow it. */
export interface Fault {
  /** Answers with a Kafka error, such as `NOT_ENOUGH_REPLICAS`. */
  error?: string | number;
  /** Closes the connection, with no reply. */
  disconnect?: boolean;
  /** Delays the request, and with it the requests behind it on its connection. */
  delayMs?: number;
  /** Narrows the versions that the broker advertises for `api`. */
  minVersion?: number;
  maxVersion?: number;
  /** Applies the fault after the request has taken effect, and not before. */
  afterEffect?: boolean;
  /** Limits the fault to requests of this API, such as `Produce`. */
  api?: string;
  topic?: string;
  partition?: number;
  group?: string;
  clientId?: string;
  /** Limits the fault to this many requests. */
  count?: number;
}

/** Names an injected fault. */
export interface FaultId {
  readonly node: number;
  readonly number: number;
}

/** One broker. A fault affects only the broker in which you inject it. */
export interface Node {
  /** The broker's `node.id`. */
  readonly id: number;
  /** The broker's `HOST:PORT`. */
  readonly bootstrap: string;
  /** Closes every connection and refuses new ones. The data and the faults are kept. */
  stop(): Promise<void>;
  /** Stops the broker if it runs, and starts it again on the same address and data. */
  restart(): Promise<void>;
  inject(fault: Fault): Promise<FaultId>;
  /** Returns how many requests the fault has applied to. */
  hits(fault: FaultId): Promise<number>;
  /** Clears a fault. The call does nothing if this broker has no such fault. */
  clearFault(fault: FaultId): Promise<void>;
  clearFaults(): Promise<void>;
}

/** @internal */
export function nodeAt(http: Http, path: Path, id: number, bootstrap: string): Node {
  const faults = [...path, "faults"];
  return {
    id,
    bootstrap,
    async stop() {
      await http.post([...path, "stop"]);
    },
    async restart() {
      await http.post([...path, "restart"]);
    },
    async inject({ delayMs, minVersion, maxVersion, afterEffect, clientId, ...rest }) {
      const fault = await http.post<{ id: number }>(faults, {
        delay_ms: delayMs,
        min_version: minVersion,
        max_version: maxVersion,
        when: afterEffect ? "after" : undefined,
        client_id: clientId,
        ...rest,
      });
      return { node: id, number: fault.id };
    },
    async hits(fault) {
      const reply = await http.get<{ faults: { id: number; hits: number }[] }>(faults);
      const found = reply.faults.find((it) => fault.node === id && fault.number === it.id);
      if (!found) throw new ClatteringError("this broker has no such fault");
      return found.hits;
    },
    async clearFault(fault) {
      if (fault.node !== id) return;
      await http.delete([...faults, fault.number]).catch((error: ClatteringError) => {
        if (error.status !== 404) throw error;
      });
    },
    async clearFaults() {
      await http.delete(faults);
    },
  };
}
