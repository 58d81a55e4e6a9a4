// One stream of changes for the whole page, and the gateway's clock, which comes with it.

import { follow } from "./api.js";

const listeners = new Set();
let clockAhead = 0;

export const now = () => Date.now() / 1000 + clockAhead;

export function watchGateway(showConnected) {
  follow("/api/events", new AbortController().signal, {
    onEvent(event) {
      clockAhead = event.now - Date.now() / 1000;
      showConnected(true);
      for (const listener of listeners) listener();
    },
    onLoss: () => showConnected(false),
  });
}

/** Refresh now and after each change, never twice at once, until the signal ends it. */
export async function keepFresh(signal, refresh) {
  let [running, stale] = [false, false];
  async function run() {
    stale = true;
    if (running) return;
    running = true;
    try {
      while (stale && !signal?.aborted) {
        stale = false;
        await refresh();
      }
    } finally {
      running = false;
    }
  }
  // A lost connection shows in the masthead, and the next event tries again.
  const listener = () => run().catch(console.warn);
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
  await run();
}
