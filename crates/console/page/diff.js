// Compares two texts line by line.

/** @typedef {{ kind: "same" | "added" | "removed", text: string }} Line */

/** Beyond this many pairs of lines, the part that differs is shown as replaced in one piece. */
const MAX_PAIRS = 4_000_000;

/**
 * @param {string[]} before
 * @param {string[]} after
 * @returns {Line[]}
 */
export function diff(before, after) {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return [
    ...marked("same", after.slice(0, head)),
    ...edits(before.slice(head, before.length - tail), after.slice(head, after.length - tail)),
    ...marked("same", after.slice(after.length - tail)),
  ];
}

/** @param {Line["kind"]} kind @param {string[]} texts @returns {Line[]} */
function marked(kind, texts) {
  return texts.map((text) => ({ kind, text }));
}

/**
 * Keeps the longest common subsequence of the lines.
 * @param {string[]} before
 * @param {string[]} after
 * @returns {Line[]}
 */
function edits(before, after) {
  if (before.length * after.length > MAX_PAIRS)
    return [...marked("removed", before), ...marked("added", after)];
  // common[i][j] counts the lines that can be kept from before[i] and after[j] on.
  const common = Array.from({ length: before.length + 1 }, () => new Uint16Array(after.length + 1));
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      const skipped = Math.max(common[i + 1][j], common[i][j + 1]);
      common[i][j] = before[i] === after[j] ? common[i + 1][j + 1] + 1 : skipped;
    }
  }
  /** @type {Line[]} */
  const lines = [];
  let [i, j] = [0, 0];
  while (i < before.length && j < after.length) {
    if (before[i] === after[j]) {
      lines.push({ kind: "same", text: after[j++] });
      i++;
    } else if (common[i + 1][j] >= common[i][j + 1]) {
      lines.push({ kind: "removed", text: before[i++] });
    } else {
      lines.push({ kind: "added", text: after[j++] });
    }
  }
  return [...lines, ...marked("removed", before.slice(i)), ...marked("added", after.slice(j))];
}
