// Calls to the gateway, and the news that something has changed there.

const RETRY_MS = 2000;

export class Refusal extends Error {}

/** A path with each value encoded, as in url`/api/sessions/${key}`. */
export function url(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** A query string of the values that are set. */
export function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return text && `?${text}`;
}

/** The cookie doesn't open this path, so the gateway answers it with the sign-in page. */
export const signIn = () => location.replace(`/sign-in${location.hash}`);

export const get = (path, values = {}) => call("GET", path + query(values));
export const post = (path, body) => call("POST", path, body);
export const remove = (path) => call("DELETE", path);

/** The drafts go too, since the next person at this browser may be another. */
export async function signOut(everywhere) {
  await remove(`/api/login${query({ everywhere })}`);
  for (const key of Object.keys(localStorage)) if (key !== "theme") localStorage.removeItem(key);
  location.replace("/");
}

async function call(method, path, body) {
  const response = await request(path, { method, body: body && JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

async function request(path, options) {
  const headers = {
    authorization: `Bearer ${localStorage.login}`,
    "content-type": "application/json",
  };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The gateway can't be reached.");
  });
  if (response.status === 401) signIn();
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(problem.detail ?? `The gateway answered ${response.status}.`);
}

/**
 * Follow a stream of events until the signal ends it, connecting again after a loss. A hidden
 * tab lets go: it needs no news, and a browser has only six connections for all its tabs.
 */
export async function follow(path, signal, { onEvent, onLoss }) {
  while (!signal.aborted) {
    const hidden = new AbortController();
    const either = AbortSignal.any([signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
    if (document.hidden) {
      await new Promise((resolve) => either.addEventListener("abort", resolve));
      continue;
    }
    const error = await read(path, either, onEvent).catch((error) => error);
    if (either.aborted) continue;
    hidden.abort();
    onLoss(error);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

// EventSource can't send the token in a header.
async function read(path, signal, onEvent) {
  const response = await request(path, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [partial, first] = ["", true];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      onEvent(JSON.parse(line.slice(5)), first);
      first = false;
    }
  }
}
