// Calls the broker's HTTP routes.

import * as http from "node:http";
import * as https from "node:https";
import { ClatteringError, TimedOutError } from "./errors.js";
import type { BrokerProcess } from "./process.js";

/** The broker waits up to a minute for a leader, on top of a call's own timeout. */
const REPLY_TIMEOUT_MS = 90_000;

export type Path = readonly (string | number)[];
/** Fields that are undefined are not sent. */
type Fields = { readonly [name: string]: unknown; readonly timeout_ms?: number };

export class Http {
  readonly url: string;
  readonly process: BrokerProcess | undefined;
  readonly #auth: string | undefined;

  constructor(url: string, login?: string, process?: BrokerProcess) {
    const { protocol, origin, username, password } = new URL(
      url.includes("://") ? url : `http://${url}`,
    );
    if (protocol !== "http:" && protocol !== "https:") {
      throw new TypeError("a broker's URL looks like http://localhost:9644");
    }
    this.url = origin;
    this.process = process;
    this.#auth = username ? decodeURIComponent(`${username}:${password}`) : login;
  }

  get<Reply>(path: Path, query: { readonly [name: string]: string | number } = {}): Promise<Reply> {
    const pairs = Object.entries(query).map((pair) => pair.map(encodeURIComponent).join("="));
    return this.#call("GET", target(path) + (pairs.length ? `?${pairs.join("&")}` : ""));
  }

  post<Reply>(path: Path, body: Fields = {}): Promise<Reply> {
    return this.#call("POST", target(path), body);
  }

  delete(path: Path): Promise<unknown> {
    return this.#call("DELETE", target(path));
  }

  async #call<Reply>(method: string, path: string, body?: Fields): Promise<Reply> {
    const { status, text } = await this.#exchange(method, path, body).catch((cause: Error) => {
      const message = `no answer from ${this.url}: ${cause.message || Reflect.get(cause, "code")}`;
      throw new ClatteringError(this.process?.failure ?? message);
    });
    const reply = parse(text);
    if (status === 200 && reply) return reply as Reply;
    const other = `${this.url}${path} answered ${status}, and not as Clattering does`;
    throw new (status === 504 ? TimedOutError : ClatteringError)(reply?.error ?? other, status);
  }

  #exchange(method: string, path: string, body?: Fields) {
    const { request: send, Agent } = this.url.startsWith("https:") ? https : http;
    const options = {
      method,
      path,
      auth: this.#auth,
      headers: { "content-type": "application/json" },
      // Unlike the global agent, a new one uses no proxy and keeps no connection open.
      agent: new Agent(),
      timeout: REPLY_TIMEOUT_MS + Math.max(0, body?.timeout_ms ?? 0),
    };
    return new Promise<{ status?: number; text: string }>((resolve, reject) => {
      const request = send(this.url, options, (response) => {
        let text = "";
        response.setEncoding("utf8").on("data", (chunk) => {
          text += chunk;
        });
        response.on("end", () => resolve({ status: response.statusCode, text }));
        response.on("error", reject);
      });
      request.on("timeout", () => request.destroy(new Error("timed out")));
      request.on("error", reject).end(body && JSON.stringify(body));
    });
  }
}

function target(path: Path): string {
  return `/api/${path.map(encodeURIComponent).join("/")}`;
}

function parse(text: string): { error?: string } | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
