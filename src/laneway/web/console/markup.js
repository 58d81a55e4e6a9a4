// Markdown as elements. The gateway parses it, as it does for every chat.

import { post } from "./api.js";
import { h } from "./dom.js";

// The first three are the gateway's limits.
const LONGEST = 100_000;
const CHARS_AT_ONCE = 1_000_000;
const TEXTS_AT_ONCE = 1000;
const MOST_KEPT = 2000;

const trees = new Map();

/** Have these texts parsed, so that `markdown` can draw them at once. */
export async function prepare(texts) {
  const wanted = new Set(texts.filter((text) => text && text.length <= LONGEST));
  const unused = [...trees.keys()].filter((text) => !wanted.has(text));
  for (const text of unused.slice(0, -MOST_KEPT)) trees.delete(text);
  await Promise.all(batches([...wanted].filter((text) => !trees.has(text))).map(parse));
}

async function parse(texts) {
  const parsed = await post("/api/markdown", { texts: texts.map((text) => text.toWellFormed()) });
  for (const [index, text] of texts.entries()) trees.set(text, parsed[index]);
}

function batches(texts) {
  const found = [];
  let room = 0;
  for (const text of texts) {
    if (text.length > room || found.at(-1).length === TEXTS_AT_ONCE) {
      found.push([]);
      room = CHARS_AT_ONCE;
    }
    found.at(-1).push(text);
    room -= text.length;
  }
  return found;
}

/** A text that is too long to parse is shown as it was written. */
export function markdown(text) {
  return h(".markdown", null, trees.get(text)?.children.map(element) ?? h("p", null, text));
}

export function codeBlock(text, language) {
  const lines = language === "diff" ? text.split(/^/m).map(diffLine) : text;
  const label = language && h("small.muted", null, language);
  return h("pre", { tabindex: 0 }, label, h("code", null, lines));
}

function diffLine(line) {
  const isHeader = /^(diff |index |@@|(\+\+\+|---) ("?[ab]\/|\/dev\/null))/.test(line);
  const change = isHeader ? "header" : { "+": "added", "-": "removed" }[line[0]];
  return change ? h("span", { "data-change": change }, line) : line;
}

function element(node) {
  if (typeof node === "string") return node;
  const { tag, attributes, children } = node;
  if (tag === "pre") {
    const [code] = children;
    return codeBlock(code.children.join(""), code.attributes.class?.replace("language-", ""));
  }
  const inner = children.map(element);
  if (tag === "a") return link(attributes.href, inner);
  // The page has the first two levels of headings.
  const name = /^h\d$/.test(tag) ? "h3" : tag;
  return h(name, { start: attributes.start, tabindex: tag === "table" && 0 }, inner);
}

/** A label can claim to be any address, so the real host stands beside it. */
function link(href, label) {
  const anchor = outward(href, label);
  const host = URL.parse(href)?.host || href;
  return [anchor, anchor.textContent !== href && h("span.muted", null, ` (${host})`)];
}

/** A link to another site. What is no web address stays text. */
export function outward(href, ...label) {
  if (!/^(https?|mailto):/i.test(href)) return h("span", null, label);
  return h("a", { href, target: "_blank", rel: "noopener noreferrer" }, label);
}
