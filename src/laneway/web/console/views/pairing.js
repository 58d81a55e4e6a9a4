// Strangers who have asked to be let in, and those who have been.

import { get, post, remove, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { ago } from "../format.js";
import { action, empty, heading, section, table } from "../parts.js";

export async function pairing(root, _, signal) {
  root.append(heading("Pairing", "Anyone can choose any name. Check the code with the person before you accept."));
  const lists = root.appendChild(h(".stack"));
  await keepFresh(signal, async () => {
    const everyone = await get("/api/pairings");
    const waiting = everyone.filter((one) => !one.accepted_at).map(waitingRow);
    const paired = everyone.filter((one) => one.accepted_at).map(pairedRow);
    fill(
      lists,
      section(
        "Waiting",
        waiting.length
          ? table(["Name", "Id", "Code", "Asked", ""], waiting)
          : empty("Nobody is waiting", "A stranger who sends a bot a direct message gets a code."),
      ),
      paired.length > 0 && section("Paired", table(["Name", "Id", "Paired", ""], paired)),
    );
  });
}

function who({ account, sender, name }) {
  return [`${account}:${sender}`, h("bdi", null, name), h("code", null, `${account}:${sender}`)];
}

function revoke({ account, sender }, label) {
  return action(".small.danger", label, label, () => remove(url`/api/pairings/${account}/${sender}`));
}

function waitingRow(one) {
  const accept = action(".small.primary", one.code, "Accept", () => post("/api/pairings", { code: one.code }));
  const buttons = h(".buttons", null, accept, revoke(one, "Decline"));
  return [...who(one), h("code", null, one.code), ago(one.requested_at), buttons];
}

const pairedRow = (one) => [...who(one), ago(one.accepted_at), h(".buttons", null, revoke(one, "Revoke"))];
