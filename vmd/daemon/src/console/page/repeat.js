// Keeps a view current. A hidden tab asks for nothing: a browser opens only six connections to one plain HTTP server,
// for all its tabs together.

/** @param {EventTarget} target @param {string} event @param {AbortSignal} signal */
const next = (target, event, signal) =>
  new Promise((resolve) => target.addEventListener(event, resolve, { once: true, signal }));

/**
 * Runs `work` until `signal` is aborted, with a pause after each time. Its own signal is also aborted when the tab is hidden.
 * @param {AbortSignal} signal @param {number} pauseMs
 * @param {(signal: AbortSignal) => Promise<void>} work @param {(error: unknown) => void} onError
 */
export async function repeat(signal, pauseMs, work, onError) {
  while (!signal.aborted) {
    if (document.hidden) await next(document, "visibilitychange", signal);
    const round = new AbortController();
    const visible = AbortSignal.any([signal, round.signal]);
    next(document, "visibilitychange", visible).then(() => round.abort());
    await work(visible).catch((error) => visible.aborted || onError(error));
    if (!visible.aborted) await new Promise((resolve) => setTimeout(resolve, pauseMs));
    round.abort();
  }
}
