// What was said, wherever it was said.

import { get } from "../api.js";
import { h } from "../dom.js";
import { describeAddress, describeSession, moment } from "../format.js";
import { toSearch, toSession } from "../links.js";
import { empty, heading } from "../parts.js";

const LIMIT = 50;

export async function search(root, { q = "", session }) {
  const hits = await get("/api/search", { q, session, limit: LIMIT });
  const scope = session
    ? [`In ${describeSession(session).title} · `, h("a", { href: toSearch(q) }, "Search everywhere")]
    : "In every session";
  root.append(
    heading(`Search for “${q}”`, [scope, hits.length === LIMIT && ` · the newest ${LIMIT}`]),
    ...hits.map((hit) => hitCard(hit, q)),
  );
  if (!hits.length) root.append(empty("Nothing was found", "A message must hold every word."));
}

function hitCard({ id, session, address, at, speaker, snippet }, q) {
  return h(
    "a.card.hit",
    { href: session && toSession(session, { entry: id }) },
    h("small.muted", null, h("bdi", null, speaker), ` · ${describeAddress(address)} · ${moment(at)}`),
    h("p", { dir: "auto" }, marked(snippet, q)),
  );
}

function marked(text, q) {
  const words = q.match(/[\p{L}\p{N}]+/gu);
  if (!words) return text;
  const pieces = text.split(new RegExp(`(${words.join("|")})`, "iu"));
  return pieces.map((piece, index) => (index % 2 ? h("mark", null, piece) : piece));
}
