// What an agent asks: a permission, a plan's approval or a question, with its buttons.

import { post, url } from "../api.js";
import { h } from "../dom.js";
import { describeAddress } from "../format.js";
import { toTurn } from "../links.js";
import { codeBlock, markdown } from "../markdown.js";
import { action, form } from "../parts.js";

const PLACEHOLDERS = {
  permission: "Or say what to do instead",
  plan: "What should change?",
  one: "Or answer in your own words",
  several: "Any of the numbers, such as 1, 3",
  text: "Your answer",
};

export function approvalCard(asked) {
  const { id, turn, agent, address } = asked;
  const answer = (verdict) => post(url`/api/approvals/${id}`, verdict);
  return h(
    "section.card.approval",
    { "data-key": id, "aria-label": `Request from ${agent}` },
    h(
      "p",
      null,
      h("strong", null, agent),
      subject(asked),
      h("a.muted", { href: toTurn(turn) }, `${describeAddress(address)} · turn ${turn}`),
    ),
    body(asked),
    h(".buttons", null, buttons(asked, answer)),
    asked.takes_text && reply(asked, answer),
  );
}

function subject({ form, kind, title, detail }) {
  if (form === "plan") return " asks you to approve this plan";
  if (form !== "permission") return [" asks: ", h("bdi", null, title)];
  return [` asks for permission (${kind})`, title !== detail && [": ", h("bdi", null, title)]];
}

function body({ form, detail, choices, descriptions }) {
  if (form === "plan") return markdown(detail);
  if (form === "permission") return codeBlock(detail);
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
