// An agent's request for permission, with its buttons.

import { post, url } from "../api.js";
import { h } from "../dom.js";
import { describeAddress } from "../format.js";
import { toTurn } from "../links.js";
import { codeBlock } from "../markdown.js";
import { action } from "../parts.js";

export function approvalCard({ id, turn, agent, address, kind, title, detail, choices }) {
  const button = ([choice, label], index) => {
    const look = choice === "deny" ? ".danger" : index === 0 ? ".primary" : "";
    return action(look, choice, label, () => post(url`/api/approvals/${id}`, { choice }));
  };
  return h(
    "section.card.approval",
    { "data-key": id, "aria-label": `Request from ${agent}` },
    h(
      "p",
      null,
      h("strong", null, agent),
      ` asks for permission (${kind})`,
      title !== detail && [": ", h("bdi", null, title)],
      h("a.muted", { href: toTurn(turn) }, `${describeAddress(address)} · turn ${turn}`),
    ),
    codeBlock(detail),
    h(".buttons", null, Object.entries(choices).map(button)),
  );
}
