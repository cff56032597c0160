#!/usr/bin/env node
// The `clattering` command. It ignores CLATTERING_BIN, which may name the command itself.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { packedBinary } from "./binary.js";

function fail(error: Error): void {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}

try {
  const child = spawn(packedBinary(), process.argv.slice(2), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    // On Windows the console tells the binary too, and `kill` would leave it no time to clean up.
    process.on(signal, () => process.platform === "win32" || child.kill(signal));
  }
  child.on("error", fail);
  child.on("exit", (code, signal) => {
    process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
  });
} catch (error) {
  fail(error as Error);
}
