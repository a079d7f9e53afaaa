// Calls the daemon through its bridge.

import { el } from "./dom.js";
import { token } from "./token.js";

export class CallError extends Error {
  /** @param {string} code gRPC's, such as "NotFound"; or "Disconnected" @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @type {{session?: Session, onRefused: (reason: string) => void}} */
export const login = { onRefused() {} };

/** @param {keyof Answers} name */
export const may = (name) => login.session?.calls.includes(`vmd.v1.${name}`) ?? false;

/** @param {Response} response */
async function* lines(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const parts = chunk.value.split("\n");
    parts[0] = pending + parts[0];
    pending = parts.pop() ?? "";
    yield* parts;
  }
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name @param {object} request @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<Answers[Name]>}
 */
export async function* stream(name, request, signal) {
  const left = new AbortController();
  try {
    const response = await fetch(`call/vmd.v1.${name}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token()}` },
      body: JSON.stringify(request),
      signal: AbortSignal.any(signal ? [signal, left.signal] : [left.signal]),
    });
    let ended = false;
    for await (const line of lines(response)) {
      const { message, error, end } = JSON.parse(line);
      if (error?.code === "Unauthenticated" && !signal?.aborted) login.onRefused(error.message);
      if (error) throw new CallError(error.code, error.message);
      if (message) yield message;
      ended = end;
    }
    if (ended) return;
  } catch (error) {
    if (error instanceof CallError || signal?.aborted) throw error;
  } finally {
    left.abort();
  }
  throw new CallError("Disconnected", "the daemon does not answer");
}

/**
 * Returns the last message.
 * @template {keyof Answers} Name
 * @param {Name} name @param {object} request @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Name]>}
 */
export async function call(name, request, signal) {
  let last;
  for await (last of stream(name, request, signal));
  if (!last) throw new CallError("NotFound", "the VM has ended");
  return last;
}

/** @param {string} base64 */
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

/** Has the browser save a dump as it arrives. @param {{name: string, id?: string, service?: string}} dump */
export function download(dump) {
  const fields = Object.entries({ ...dump, token: token() }).map(([name, value]) => el("input", { name, value }));
  const form = el("form", { method: "post", action: "download", hidden: true }, fields);
  document.body.append(form);
  form.submit();
  form.remove();
}
