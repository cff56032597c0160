// The broker's process, which removes its data and exits when its standard input closes. Only this
// process holds the other end of that pipe. So the broker ends however this process does.

import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, fstatSync, openSync, readSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
// A test runner's fake timers replace the global functions.
import { clearTimeout, setTimeout } from "node:timers";
import { packedBinary } from "./binary.js";
import { ClatteringError } from "./errors.js";

const EXIT_TIMEOUT_MS = 30_000;
const MAX_LOG_BYTES = 64 * 1024;

export class BrokerProcess {
  readonly #child: ChildProcess;
  readonly #ended: Promise<void>;
  /** This is the log's file descriptor while the process runs, and its text afterwards. */
  #log: number | string;
  #failure: string | undefined;
  #closed: Promise<void> | undefined;

  constructor(args: string[]) {
    const binary = process.env.CLATTERING_BIN || packedBinary();
    const log = namelessFile();
    this.#log = log;
    this.#child = spawn(binary, ["fixture", ...args], {
      // A pipe for the log would fill up and block the broker while a test blocks the event loop.
      stdio: ["pipe", "pipe", log],
      env: environment(),
      // If the broker were killed together with the test run, nothing would remove its data.
      detached: true,
      windowsHide: true,
    });
    this.#child.on("error", (cause) => {
      this.#failure = `cannot run ${binary}: ${cause.message}`;
    });
    this.#ended = new Promise((resolve) => {
      this.#child.on("close", (code, signal) => {
        this.#log = this.log();
        closeSync(log);
        if (code !== 0) this.#failure ??= `the broker exited with ${signal ?? code}\n${this.#log}`;
        resolve();
      });
    });
  }

  /** Waits for the ready line, and returns its fields. */
  async ready(): Promise<{ bootstrap: string; http: string }> {
    let output = "";
    for await (const chunk of this.#child.stdout ?? []) {
      output += chunk;
      if (output.includes("\n")) break;
    }
    const [bootstrap, http] = [/ bootstrap=(\S+)/, / http=(\S+)/].map((it) => it.exec(output)?.[1]);
    if (!bootstrap || !http) {
      await this.#end();
      const cause = this.log().trim() || this.#failure || "it printed no ready line";
      throw new ClatteringError(`the broker did not start: ${cause}`);
    }
    // A forgotten broker must not keep this process alive.
    this.#child.unref();
    (this.#child.stdin as Socket).unref();
    return { bootstrap, http };
  }

  log(): string {
    if (typeof this.#log === "string") return this.#log;
    const { size } = fstatSync(this.#log);
    const tail = Buffer.alloc(Math.min(size, MAX_LOG_BYTES));
    readSync(this.#log, tail, 0, tail.length, size - tail.length);
    return tail.toString();
  }

  /** Describes the exit, if the process has ended in an error. */
  get failure(): string | undefined {
    return this.#failure?.trim();
  }

  close(): Promise<void> {
    this.#closed ??= this.#end().then(() => {
      if (this.failure) throw new ClatteringError(this.failure);
    });
    return this.#closed;
  }

  async #end(): Promise<void> {
    this.#child.ref();
    this.#child.stdin?.destroy();
    const lastResort = setTimeout(() => this.#child.kill("SIGKILL"), EXIT_TIMEOUT_MS);
    await this.#ended;
    clearTimeout(lastResort);
  }
}

/** Opens a file that vanishes once it is closed. */
function namelessFile(): number {
  const path = join(tmpdir(), `clattering-${randomUUID()}.log`);
  const descriptor = openSync(path, "ax+", 0o600);
  unlinkSync(path);
  return descriptor;
}

/** Leaves out the variables that are meant for the developer's own broker. */
function environment(): NodeJS.ProcessEnv {
  const isKept = ([name]: [string, unknown]) => !/^(CLATTERING|KAFKA)_/i.test(name);
  return Object.fromEntries(Object.entries(process.env).filter(isKept));
}
