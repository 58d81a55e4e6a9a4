// What an agent asks: a permission, a plan's approval or a question, with its buttons.

import { post, url } from "../api.js";
import { fill, h } from "../dom.js";
import { describeAddress } from "../format.js";
import { toSession } from "../links.js";
import { codeBlock, markdown, prepare } from "../markup.js";
import { learnNames } from "../names.js";
import { action, form } from "../parts.js";

const PLACEHOLDERS = {
  permission: "Or say what to do instead",
  plan: "What should change?",
  one: "Or answer in your own words",
  several: "Any of the numbers, such as 1, 3",
  text: "Your answer",
};

const CALM_MS = 1000;
let answeredAt = -Infinity;

/** Wait with redrawing for as long as a second tap may follow an answer. */
export function calm() {
  const left = answeredAt + CALM_MS - performance.now();
  return left > 0 && new Promise((resolve) => setTimeout(resolve, left));
}

export function prepareCards(approvals) {
  const plans = approvals.filter(({ form }) => form === "plan").map(({ detail }) => detail);
  return Promise.all([prepare(plans), learnNames(approvals.map(({ address }) => address))]);
}

/**
 * Gives a function that draws the open requests, after `prepareCards`. One that has
 * closed keeps its place above any that is open, and for `lingerMs`, so nothing slides under a finger.
 */
export function approvalCards(lingerMs = 0) {
  const known = new Map();
  return (approvals) => {
    const now = performance.now();
    for (const { id } of approvals) if (known.has(id)) known.get(id).openAt = now;
    const lastOpen = [...known.values()].findLastIndex((card) => card.openAt >= now - lingerMs);
    for (const id of [...known.keys()].slice(lastOpen + 1)) known.delete(id);
    for (const asked of approvals) if (!known.has(asked.id)) known.set(asked.id, { asked, openAt: now });
    return [...known.values()].map((card) => approvalCard(card, card.openAt === now));
  };
}

function approvalCard(card, isOpen) {
  const { asked } = card;
  const { id, agent, address, session, lane, speaker, request } = asked;

  function mark(verdict) {
    card.verdict = verdict;
    const shown = document.querySelector(`.approval[data-key="${id}"]`);
    if (shown) fill(shown, [...approvalCard(card, true).childNodes]);
  }

  async function answer(given) {
    answeredAt = performance.now();
    mark(`You chose: ${asked.choices[given.choice] ?? "your own words"}`);
    await post(url`/api/approvals/${id}`, given).catch((error) => {
      mark(null);
      throw error;
    });
  }

  const verdict = card.verdict ?? (!isOpen && "No longer open");
  const thread = [describeAddress(address), " · ", h("bdi", null, speaker), ": ", h("bdi", null, request)];
  return h(
    "section.card.approval",
    { "data-key": id, "aria-label": `Request from ${agent}, in turn ${asked.turn}` },
    h("a.clip", { href: toSession(session, { lane }) }, thread),
    h("p", null, h("strong", null, agent), subject(asked)),
    body(asked),
    h(
      "fieldset",
      { disabled: Boolean(verdict) },
      h(".buttons", null, buttons(asked, answer)),
      asked.takes_text && reply(asked, answer),
      h("p.verdict", { role: "status" }, verdict),
    ),
  );
}

function subject({ form, kind, title, detail }) {
  if (form === "plan") return " asks you to approve this plan";
  if (form !== "permission") return [" asks: ", h("bdi", null, title)];
  return [` asks for permission (${kind})`, title !== detail && [": ", h("bdi", null, title)]];
}

function body({ form, detail, choices, descriptions, scopes }) {
  if (form === "plan") return markdown(detail);
  if (form === "permission") {
    // A button has no room for a long scope, and then points here.
    const unnamed = scopes.some((scope) => !choices.thread?.includes(scope));
    return [codeBlock(detail), unnamed && h("p.verbatim.muted", null, `“Always” covers ${scopes.join(", ")} here.`)];
  }
  const item = ([choice, label]) =>
    h("li", null, label, descriptions[choice] && h("span.muted", null, `: ${descriptions[choice]}`));
  return h("ol", null, Object.entries(choices).filter(([choice]) => choice !== "skip").map(item));
}

/** Revising a plan takes words, and picking several takes numbers, so neither has a button here. */
function buttons({ form, choices }, answer) {
  const isShown = ([choice]) =>
    form === "several" ? choice === "skip" : form !== "plan" || choice !== "deny";
  const button = ([choice, label], index) => {
    const isDecision = form === "permission" || form === "plan";
    const look = choice === "deny" ? ".danger" : isDecision && index === 0 ? ".primary" : "";
    return action(look, choice, label, () => answer({ choice }));
  };
  return Object.entries(choices).filter(isShown).map(button);
}

function reply(asked, answer) {
  const placeholder = PLACEHOLDERS[asked.form];
  const box = h("input", { name: "text", required: true, placeholder, "aria-label": placeholder });
  return form(".reply", answer, box, h("button", null, asked.form === "plan" ? "Revise" : "Reply"));
}
