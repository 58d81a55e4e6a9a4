// What a thread was shown, as both the chat and a transcript draw it.

import { h } from "../dom.js";
import { markdown } from "../markup.js";
import { action, pill } from "../parts.js";

const NEAR_THE_END = 80;
const UNFINISHED = ["failed", "cancelled", "interrupted"];

/** What people write is shown as they wrote it. Only agents' and laneway's words are Markdown. */
export function message(kind, speaker, text, notes, ...more) {
  const body = kind === "request" ? h("p.verbatim", { dir: "auto" }, text) : markdown(text);
  return h(
    ".message",
    { "data-kind": kind },
    h("span.avatar", { "aria-hidden": "true" }, [...speaker][0]),
    h("header", null, h("strong", null, h("bdi", null, speaker)), notes),
    h(".body", null, body, more),
  );
}

/** One message of the stored record. Its `markdownOf` has to be prepared. */
export function shownMessage(said, retry, notes) {
  const { kind, speaker, text, outcome, narration, withheld } = said;
  const isCutOff = UNFINISHED.includes(outcome);
  return message(
    said.asked ? "question" : kind,
    speaker ?? "laneway",
    text,
    [kind === "request" ? outcome && outcome !== "answered" && pill(outcome) : isCutOff && pill("unfinished"), notes],
    folded("Said on the way", narration),
    folded(isCutOff ? "Unfinished, and not posted" : "Answered to another agent", withheld),
    said.retryable && retry && action(".small", "retry", "Retry", () => retry(said.turn)),
  );
}

export const markdownOf = (said) => [said.kind !== "request" && said.text, said.narration, said.withheld];

const folded = (title, text) => text && h("details.narration", null, h("summary", null, title), markdown(text));

/** Draw each thing only when it has changed, so that what a reader has unfolded stays so. */
export function drawnOnce(draw) {
  let known = new Map();
  let count = 0;
  return (things) => {
    const before = known;
    known = new Map();
    return things.map((thing) => {
      const content = JSON.stringify(thing);
      const element = before.get(content) ?? draw(thing);
      element.dataset.key ??= ++count;
      known.set(content, element);
      return element;
    });
  };
}

export const isAtEnd = (scroller) =>
  scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;

/** Follow new messages, unless the reader has scrolled back. */
export function keepAtEnd(scroller, change) {
  const atEnd = isAtEnd(scroller);
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

/** What grows above the messages, such as a thread's checks, must not push the newest out of view. */
export function keepEndInView(scroller, signal) {
  let height = scroller.clientHeight;
  const observer = new ResizeObserver(() => {
    const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - height < NEAR_THE_END;
    if (wasAtEnd && scroller.clientHeight < height) scroller.scrollTop = scroller.scrollHeight;
    height = scroller.clientHeight;
  });
  observer.observe(scroller);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** Add earlier messages without moving those in view. */
export function keepInView(scroller, change) {
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  change();
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
}
