// What became of a turn or a message, and why.

import { get, Refusal, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { describeAddress, describeSession, moment } from "../format.js";
import { toSession, toWhy } from "../links.js";
import { learnNames, learnPlaces, nameAt, placeOfAddress, placeOfSender } from "../names.js";
import { pager } from "../paging.js";
import { empty, facts, field, form, heading, pill, section, table } from "../parts.js";
import { stopButton } from "./timeline.js";

export async function turn(root, { id }, signal) {
  await keepFresh(signal, async () => {
    const found = await get(url`/api/turns/${id}`);
    await learnNames([found.address, found.facts.session[0]]);
    const controls = h(".buttons", null, pill(found.state), !found.times.ended_at && stopButton({ id }));
    if (signal.aborted) return;
    fill(
      root,
      heading(`Turn ${id}`, "What became of it, from what was recorded at the time.", controls),
      explanation(found),
    );
  });
}

export async function why(root, { subject }, signal) {
  const [result, list] = [h(".stack"), h("div")];
  const pages = pager("/api/ignored", "messages", 25);
  const ask = async (values) => (location.hash = toWhy(values.subject));
  const box = h("input", { name: "subject", value: subject, maxlength: 2000, required: true });
  root.append(
    heading("Why?", "Find out what became of a message, even one that got no turn."),
    form(".card.lookup", ask, field("A message's link, or a turn's number", box), h("button.primary", null, "Explain")),
    result,
    list,
  );

  async function refreshIgnored() {
    const { messages } = await pages.read();
    await learnPlaces(messages.flatMap((one) => [placeOfAddress(one.address), placeOfSender(one.address, one.sender)]));
    const body = messages.length
      ? table(["When", "From", "In", "Why"], messages.map(ignoredRow))
      : empty("No message was ignored", "One that the platform never passed on leaves no trace.");
    fill(list, section("Ignored lately", body, pages.moreButton(refreshIgnored)));
  }

  await keepFresh(signal, async () => {
    await refreshIgnored();
    if (subject) fill(result, await explain(subject));
  });
}

async function explain(subject) {
  try {
    const found = await get("/api/why", { subject });
    await learnNames(found.flatMap((one) => [one.address, ...(one.facts.session?.slice(0, 1) ?? [])]));
    return found.map(explanation);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return h("p.problem", { role: "alert" }, error.message);
  }
}

function explanation(found) {
  const [session, lane] = [found.facts.session?.[0], found.facts.lane?.[0]];
  const code = (text) => h("code", null, text);
  const shown = {
    session: () => [h("a", { href: toSession(session) }, describeSession(session).title), " ", code(session)],
    lane: () => h("a", { href: toSession(session, { lane }) }, code(lane)),
    address: (typed) => [h("bdi", null, nameAt(placeOfAddress(found.address))), " ", code(typed)],
  };
  const fact = ([topic, [first, ...details]]) => [topic, shown[topic]?.(first) ?? first, ...details];
  return facts(Object.entries(found.facts).map(fact));
}

function ignoredRow({ id, address, sender, received_at: at, verdict, why, access }) {
  const reason = verdict === "denied" ? access : why;
  return [
    `${address} ${id}`,
    moment(at),
    [h("bdi", null, nameAt(placeOfSender(address, sender))), " ", h("code.muted", null, sender)],
    h("bdi", null, describeAddress(address)),
    `${reason[0].toUpperCase()}${reason.slice(1)}.`,
  ];
}
