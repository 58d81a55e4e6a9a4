// The console's own addresses.

import { query, url } from "./api.js";

export const toSession = (key, options = {}) => url`#/sessions/${key}` + query(options);
export const toTurn = (id) => url`#/turns/${id}`;
export const toWhy = (subject) => `#/why${query({ subject })}`;
export const toThread = (name) => url`#/chat/${name}`;
export const toSearch = (q, session) => `#/search${query({ q, session })}`;

/** The page, the thing on it, and the options that the address bar names. */
export function current() {
  const [path, search] = location.hash.split(/\?(.*)/);
  const [, page = "", id = ""] = path.split("/");
  return { page, id: decodeURIComponent(id), ...Object.fromEntries(new URLSearchParams(search)) };
}
