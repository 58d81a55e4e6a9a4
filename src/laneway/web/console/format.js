// Times, numbers and keys, as people read them.

import { get } from "./api.js";
import { now } from "./changes.js";

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
export const PLATFORMS = await get("/api/platforms").catch(() => ({}));

export function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);
  return `${Math.floor(Math.max(0, seconds) / size)} ${unit}`;
}

export const ago = (at) => (now() - at < 60 ? "just now" : `${duration(now() - at)} ago`);

export function moment(at) {
  const date = new Date(at * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: today ? undefined : "medium" });
}

export const number = (value) => value.toLocaleString();
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const dollars = (value) => value.toLocaleString("en", { style: "currency", currency: "USD" });

const parts = (key) => key.split(":").map(decodeURIComponent);

/** What to call a session, by the shapes that its key can have. */
export function describeSession(key) {
  const [, agent, ...rest] = parts(key);
  const chapter = rest.at(-2) === "new" ? ` (${rest.splice(-2)[1]})` : "";
  const platform = PLATFORMS[rest[0]] && rest.shift();
  if (platform && rest[0] !== "direct") rest.shift();
  const [kind, ...ids] = rest;
  const names = { chat: `# ${ids.join(" ")}`, direct: `@ ${ids.join(" ").replace(/^@/, "")}` };
  const title = (names[kind] ?? "Direct messages") + chapter;
  return { agent, title, where: PLATFORMS[platform] ?? "Any platform" };
}

export function describeAddress(address) {
  const [platform, , chat] = parts(address);
  return `${PLATFORMS[platform] ?? platform} ${chat}`;
}
