// What was said, wherever it was said.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { describeAddress, describeSession, moment } from "../format.js";
import { toSearch, toSession } from "../links.js";
import { learnNames } from "../names.js";
import { action, empty, heading } from "../parts.js";

const LIMIT = 50;

export async function search(root, { q = "", session, place }) {
  const hits = [];
  let hasMore = true;

  async function readMore() {
    const page = await get("/api/search", { q, session, before: hits.at(-1)?.id, limit: LIMIT + 1 });
    await learnNames([...page.map((hit) => hit.address), session].filter(Boolean));
    hits.push(...page.slice(0, LIMIT));
    hasMore = page.length > LIMIT;
  }

  async function showMore() {
    await readMore();
    place.hits = hits.length;
    draw();
  }

  function draw() {
    const scope = session
      ? [`In ${describeSession(session).title} · `, h("a", { href: toSearch(q) }, "Search everywhere")]
      : "In every session";
    fill(
      root,
      heading(`Search for “${q}”`, scope),
      hits.map((hit) => hitCard(hit, q)),
      hasMore && action(".quiet", "more", "Show more", showMore),
      !hits.length && empty("Nothing was found", "A message must hold every word."),
    );
  }

  while (hasMore && hits.length < (place.hits ?? 1)) await readMore();
  draw();
}

function hitCard({ id, session, address, at, speaker, snippet }, q) {
  return h(
    "a.card.hit",
    { href: session && toSession(session, { entry: id, q }), "data-key": id },
    h("small.muted", null, h("bdi", null, speaker), ` · ${describeAddress(address)} · ${moment(at)}`),
    h("p", { dir: "auto" }, marked(snippet, q)),
  );
}

/** Mark a query's words in the messages of an element, and unfold those that hide one. */
export function markWords(element, q) {
  for (const body of element.querySelectorAll(".verbatim, .markdown")) {
    const walker = document.createTreeWalker(body, NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) texts.push(walker.currentNode);
    for (const text of texts) {
      const pieces = marked(text.data, q);
      if (pieces.length > 1) text.replaceWith(h("span", null, pieces));
    }
  }
  for (const folded of element.querySelectorAll("details:has(mark)")) folded.open = true;
}

function marked(text, q) {
  const words = q.match(/[\p{L}\p{N}]+/gu);
  if (!words) return [text];
  const pieces = text.split(new RegExp(`(${words.join("|")})`, "iu"));
  return pieces.map((piece, index) => (index % 2 ? h("mark", null, piece) : piece));
}
