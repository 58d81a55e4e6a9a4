// One thing that a person or an agent said.

import { h } from "../dom.js";
import { markdown } from "../markdown.js";

const NEAR_THE_END = 80;

/** What people write is shown as they wrote it. Only agents' and laneway's words are Markdown. */
export function message(kind, speaker, text, notes) {
  return h(
    ".message",
    { "data-kind": kind },
    h("span.avatar", { "aria-hidden": "true" }, [...speaker][0]),
    h("header", null, h("strong", null, h("bdi", null, speaker)), notes),
    kind === "request" ? h("p.verbatim", { dir: "auto" }, text) : markdown(text),
  );
}

/** Follow new messages, unless the reader has scrolled back. */
export function keepAtEnd(scroller, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}
