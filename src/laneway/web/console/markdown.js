// The Markdown that agents commonly write, as elements. All else, HTML and images too, stays text.

import { h } from "./dom.js";

const LONGEST_FORMATTED = 100_000;
const DEEPEST = 6;

const FENCE = /^\s{0,12}(`{3,}|~{3,})([^`]{0,80})$/;
const HEADING = /^#{1,6} +(.*)/;
const RULE = /^(-{3,}|\*{3,}|_{3,})$/;
const QUOTE = /^> ?/;
const ITEM = /^(?:[-*+]|(\d{1,9})[.)]) {1,4}/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[-:| ]+$/;
// Every span is bounded, so that a long line of stray marks takes no longer than its length.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /`(?<code>[^`\n]{1,500})`/,
    /\*\*(?<strong>[^\s*].{0,500}?)(?<!\\)\*\*/,
    /(?<![\w*])\*(?<em>[^\s*][^*\n]{0,500})(?<![\s\\])\*/,
    /~~(?<del>[^~\n]{1,500})~~/,
    /\[(?<label>[^[\]\n]{1,300})\]\((?<target>https?:\/\/[^\s()]{1,2000})\)/,
    /(?<bare>https?:\/\/[^\s<>"`]{0,2000}[\w/])/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

export function markdown(text) {
  if (text.length > LONGEST_FORMATTED) return h(".markdown", null, codeBlock(text));
  return h(".markdown", null, blocks(text.split(/\r?\n/), 0));
}

export function codeBlock(text, label) {
  return h("pre", { tabindex: 0 }, label && h("small.muted", null, label), h("code", null, text));
}

function blocks(lines, depth) {
  const found = [];
  let at = 0;
  const takeWhile = (test) => {
    const from = at;
    while (at < lines.length && test(lines[at])) at += 1;
    return lines.slice(from, at);
  };
  const isTable = () => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
  const startsBlock = (line) =>
    [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line)) || isTable();

  while (at < lines.length) {
    const line = lines[at];
    const [, fence, label] = line.match(FENCE) ?? [];
    if (!line.trim()) {
      at += 1;
    } else if (fence) {
      at += 1;
      const closes = (next) => next.trim().startsWith(fence) && /^(`+|~+)$/.test(next.trim());
      found.push(codeBlock(takeWhile((next) => !closes(next)).join("\n"), label.trim()));
      at += 1;
    } else if (HEADING.test(line)) {
      found.push(h("h3", null, inline(lines[at++].match(HEADING)[1])));
    } else if (RULE.test(line)) {
      found.push(h("hr"));
      at += 1;
    } else if (QUOTE.test(line) && depth < DEEPEST) {
      const quoted = takeWhile((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
      found.push(h("blockquote", null, blocks(quoted, depth + 1)));
    } else if (ITEM.test(line) && depth < DEEPEST) {
      found.push(list(takeWhile((next) => ITEM.test(next) || /^(\s|$)/.test(next)), depth));
    } else if (isTable()) {
      found.push(table(takeWhile((next) => next.includes("|"))));
    } else {
      const paragraph = [lines[at++], ...takeWhile((next) => next.trim() && !startsBlock(next))];
      found.push(h("p", null, inline(paragraph.join("\n"))));
    }
  }
  return found;
}

function list(lines, depth) {
  const items = [];
  let indent;
  for (const line of lines) {
    const marker = line.match(ITEM)?.[0];
    if (marker) {
      items.push([line.slice(marker.length)]);
      indent = new RegExp(`^\\s{0,${marker.length}}`);
    } else {
      items.at(-1).push(line.replace(indent, ""));
    }
  }
  const start = lines[0].match(ITEM)[1];
  return h(start ? "ol" : "ul", { start }, items.map((item) => h("li", null, blocks(item, depth + 1))));
}

function table([header, , ...body]) {
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  const row = (tag, line) => h("tr", null, cells(line).map((cell) => h(tag, null, inline(cell.trim()))));
  return h("table", { tabindex: 0 }, row("th", header), body.map((line) => row("td", line)));
}

function inline(text) {
  const found = [];
  let from = 0;
  for (const match of text.matchAll(INLINE)) {
    found.push(text.slice(from, match.index), span(match.groups));
    from = match.index + match[0].length;
  }
  return [...found, text.slice(from)];
}

function span({ escaped, code, label, target, bare, ...marks }) {
  if (escaped) return escaped;
  if (code) return h("code", null, code);
  if (bare) return link(bare, bare);
  // A label can claim to be any address, so the real host stands beside it.
  if (label) return [link(label, target), h("span.muted", null, ` (${URL.parse(target)?.host ?? target})`)];
  const [tag, inner] = Object.entries(marks).find(([, inner]) => inner);
  return h(tag, null, inline(inner));
}

const link = (text, href) => h("a", { href, target: "_blank", rel: "noopener noreferrer" }, text);
