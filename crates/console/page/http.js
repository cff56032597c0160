// Requests to the broker.

import { shown } from "./dom.js";

const SILENCE = "the broker does not answer";
/** A read is given up after this time, so that a dead connection cannot stop the refreshes. */
const READ_TIMEOUT_MS = 30_000;

/** The broker has refused a request. The `cause` is its whole reply. */
export class Refusal extends Error {
  /** @param {number} status @param {{ error?: string, message?: string }} reply */
  constructor(status, reply) {
    super(shown(reply.error ?? reply.message ?? `the reply has the status ${status}`), {
      cause: reply,
    });
    this.status = status;
  }
}

/** @param {string} path @param {AbortSignal} [cancel] */
export function get(path, cancel) {
  return getRegistry(`api/${path}`, cancel);
}

/** @param {string} path The registry's routes are not under `api/`. @param {AbortSignal} [cancel] */
export function getRegistry(path, cancel) {
  const timeout = AbortSignal.timeout(READ_TIMEOUT_MS);
  return request(path, { signal: cancel ? AbortSignal.any([cancel, timeout]) : timeout }, SILENCE);
}

/** @param {string} path @param {Record<string, unknown> | object} body */
export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const doubt = "dry_run" in body && body.dry_run ? "" : ", so this may or may not have happened";
  const init = { method: "POST", headers, body: JSON.stringify(body) };
  return request(`api/${path}`, init, SILENCE + doubt);
}

/**
 * @param {string} address
 * @param {RequestInit} init
 * @param {string} silence The failure's message if no whole reply comes.
 * @returns {Promise<unknown>}
 */
async function request(address, init, silence) {
  const fail = () => {
    throw new Error(silence);
  };
  // A page that was opened with a password in its address cannot fetch a relative address.
  const url = new URL(withoutDotSegment(address), location.origin + location.pathname);
  const reply = await fetch(url, init).catch(fail);
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => ({})));
  return reply.json().catch(fail);
}

/**
 * The browser would remove the name `.` or `..` from a path, so the broker takes it in the query.
 * @param {string} address
 */
function withoutDotSegment(address) {
  const [path, query] = address.split("?");
  const segments = path.split("/");
  const at = segments.findIndex((it) => it === "." || it === "..");
  if (at < 0) return address;
  return `${segments.with(at, "-").join("/")}?name=${segments[at]}${query ? `&${query}` : ""}`;
}

/** Turns a failure into a sentence. @param {unknown} failure */
export function sentence(failure) {
  const { message } = /** @type {Error} */ (failure);
  return `${shown(message.charAt(0).toUpperCase() + message.slice(1)).replace(/\.$/, "")}.`;
}
