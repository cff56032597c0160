import { dirname, join } from "node:path";
import { ClatteringError } from "./errors.js";

/** Returns the path of the binary in this platform's package. */
export function packedBinary(): string {
  const name = `clattering-${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "clattering.exe" : "clattering";
  try {
    return join(dirname(require.resolve(`${name}/package.json`)), "bin", file);
  } catch {
    throw new ClatteringError(
      `the package ${name}, which holds the broker's binary, is not installed: ` +
        `install ${name}-VERSION.tgz from where you got the package clattering`,
    );
  }
}
