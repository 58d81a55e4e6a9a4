// One stream of changes for the whole page, and the gateway's clock, which comes with it.

import { follow } from "./api.js";

const listeners = new Set();
let clockAhead = 0;
let lostAt;

/** It stands still while the gateway is away, as does all that the page knows. */
export const now = () => lostAt ?? Date.now() / 1000 + clockAhead;

export function noteChange() {
  for (const listener of listeners) listener();
}

export function watchGateway(showConnected) {
  follow("/api/events", new AbortController().signal, {
    onEvent(event) {
      [clockAhead, lostAt] = [event.now - Date.now() / 1000, undefined];
      showConnected(true);
      noteChange();
    },
    onLoss(error) {
      lostAt = now();
      showConnected(false, error);
    },
  });
}

/** A call during a refresh makes it run once more afterwards, unless the signal has ended it. */
export function oneAtATime(refresh, signal) {
  let [running, stale] = [false, false];
  return async () => {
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
  };
}

/** Refresh now and after each change, until the signal ends it. */
export async function keepFresh(signal, refresh) {
  const run = oneAtATime(refresh, signal);
  // A lost connection shows in the banner, and the next event tries again.
  const listener = () => run().catch(console.warn);
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
  await run();
}
