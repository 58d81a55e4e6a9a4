// What people and chats are called. A view learns the names that it needs before it draws.

import { post } from "./api.js";

const FRESH_MS = 60_000;
const MOST_AT_ONCE = 1000;
const known = new Map();

// The gateway names places: what follows the agent in the key of a session or a lane.
export const placeOfKey = (key) => key.split(":").slice(2).join(":");
export const placeOfPerson = (person) => `direct:${person}`;

export function placeOfAddress(address) {
  const [platform, account, chat] = address.split(":");
  return `${platform}:${account}:chat:${chat}`;
}

export function placeOfSender(address, sender) {
  const [platform, account] = address.split(":");
  return `${platform}:${account}:direct:${encodeURIComponent(sender)}`;
}

export const nameAt = (place) => known.get(place)?.name;

/** Each is a session's or a lane's key, or an address. */
export const learnNames = (keys) =>
  learnPlaces(keys.map((key) => (/^(agent|lane):/.test(key) ? placeOfKey : placeOfAddress)(key)));

export async function learnPlaces(places) {
  const isFresh = (place) => known.get(place)?.at > Date.now() - FRESH_MS;
  const wanted = [...new Set(places)].filter((place) => place && !isFresh(place));
  while (wanted.length) {
    const names = await post("/api/names", { places: wanted.splice(0, MOST_AT_ONCE) });
    for (const [place, name] of Object.entries(names)) known.set(place, { name, at: Date.now() });
  }
}
