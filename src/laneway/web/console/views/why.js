// What became of one turn, and why.

import { get, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { toSession } from "../links.js";
import { facts, heading, pill } from "../parts.js";
import { stopButton } from "./timeline.js";

export async function why(root, { id }, signal) {
  await keepFresh(signal, async () => {
    const turn = await get(url`/api/turns/${id}`);
    const [session] = turn.facts.session;
    const [lane] = turn.facts.lane;
    const links = { session: toSession(session), lane: toSession(session, { lane }) };
    const fact = ([topic, [first, ...details]]) => [
      topic,
      links[topic] ? h("a", { href: links[topic] }, h("code", null, first)) : first,
      ...details,
    ];
    const controls = h(".buttons", null, pill(turn.state), !turn.times.ended_at && stopButton({ id }));
    if (signal.aborted) return;
    fill(
      root,
      heading(`Turn ${id}`, "What became of it, from what was recorded at the time.", controls),
      facts(Object.entries(turn.facts).map(fact)),
    );
  });
}
