// Lays out a record's bytes for reading.

export const HEX_WIDTH = 16;
/** Deeper JSON is not indented further, so that its text stays in proportion to its size. */
const MAX_DEPTH = 32;
/** Matches a string, an empty object or list, a piece of punctuation, or white space. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g;

/**
 * Indents a JSON object or list, and returns null for any other text. Only white space changes, so
 * a number keeps all of its digits, and a key that repeats is shown each time.
 * @param {string} text
 */
export function layOutJson(text) {
  if (!/^\s*[{[]/.test(text)) return null;
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  /** @param {number} change */
  const newLine = (change) => {
    depth += change;
    return `\n${"  ".repeat(Math.min(depth, MAX_DEPTH))}`;
  };
  return text.replace(TOKEN, (token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    if (token === ":") return ": ";
    return token.startsWith('"') ? token : token.replace(/\s/g, "");
  });
}

/** Shows the position, the bytes in hex, and their ASCII. @param {Uint8Array} all @param {number} start */
export function hexLine(all, start) {
  const some = [...all.subarray(start, start + HEX_WIDTH)];
  const hex = some.map((it) => it.toString(16).padStart(2, "0")).join(" ");
  const ascii = some.map((it) => (it >= 0x20 && it < 0x7f ? String.fromCharCode(it) : "."));
  return `${start.toString(16).padStart(8, "0")}  ${hex.padEnd(HEX_WIDTH * 3)} ${ascii.join("")}`;
}
