// Times, numbers and keys, as people read them.

import { get } from "./api.js";
import { now } from "./changes.js";
import { nameAt, placeOfAddress, placeOfKey, placeOfPerson } from "./names.js";

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
export const PLATFORMS = await get("/api/platforms").catch(() => ({}));

/** The gateway's, on every page: it counts usage by its own days, and explains in its own times. */
export const TIME_ZONE = await get("/api/timezone").catch(() => undefined);

const timeFormat = (options) => new Intl.DateTimeFormat([], { ...options, timeZone: TIME_ZONE });
const DAY = { year: "numeric", month: "short", day: "numeric" };
const CLOCK = { hour: "numeric", minute: "2-digit" };
const [asDay, asClock, asBoth, asZone] = [DAY, CLOCK, { ...DAY, ...CLOCK }, { timeZoneName: "short" }].map(timeFormat);

export function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);
  return `${Math.floor(Math.max(0, seconds) / size)} ${unit}`;
}

export const ago = (at) => (now() - at < 60 ? "just now" : `${duration(now() - at)} ago`);

export function moment(at, { withZone } = {}) {
  const today = asDay.format(at * 1000) === asDay.format(now() * 1000);
  const text = (today ? asClock : asBoth).format(at * 1000);
  const zone = withZone && asZone.formatToParts(at * 1000).find((part) => part.type === "timeZoneName");
  return zone ? `${text} ${zone.value}` : text;
}

export function inBytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, count)) / 3));
  const amount = (count / 1000 ** power).toLocaleString([], { maximumSignificantDigits: 3 });
  return `${amount} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const number = (value) => value.toLocaleString();
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const dollars = (value) => value.toLocaleString("en", { style: "currency", currency: "USD" });

const parts = (key) => key.split(":").map(decodeURIComponent);

/** What to call a session's audience or a lane's place, by the shapes that its key can have. */
export function describePlace(place) {
  const rest = parts(place);
  const chapter = rest.at(-2) === "new" ? ` (${rest.splice(-2)[1]})` : "";
  const thread = rest.at(-2) === "thread" ? `, thread ${rest.splice(-2)[1]}` : "";
  if (PLATFORMS[rest[0]]) rest.splice(0, rest[1] === "direct" ? 1 : 2);
  const [kind, ...ids] = rest;
  const byId = { chat: `# ${ids.join(" ")}`, direct: `@ ${ids.join(" ").replace(/^@/, "")}` };
  return (nameAt(place) ?? byId[kind] ?? "Direct messages") + thread + chapter;
}

export function describeSession(key) {
  const [, agent, platform] = parts(key);
  return { agent, title: describePlace(placeOfKey(key)), where: PLATFORMS[platform] ?? "Any platform" };
}

export function describeAddress(address) {
  const [platform, , chat] = parts(address);
  return `${PLATFORMS[platform] ?? platform} ${nameAt(placeOfAddress(address)) ?? chat}`;
}

export const describePerson = (person) => nameAt(placeOfPerson(person)) ?? decodeURIComponent(person);
