// A session's history, or one lane's, with its open turns at the end.

import { get, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { counted, describeSession, moment } from "../format.js";
import { toSearch, toSession, toTurn } from "../links.js";
import { markdown } from "../markdown.js";
import { action, empty, form, heading, pill } from "../parts.js";
import { keepAtEnd, message } from "./messages.js";

export async function transcript(root, { id: key, lane, entry }, signal) {
  const path = url`/api/sessions/${key}`;
  const { title, agent, where } = describeSession(key);
  const [top, earlier, entries, open] = [h("div"), h(".centre"), h(".messages"), h(".messages")];
  const [summary, kept] = [h("summary"), h(".messages")];
  const notes = h("details.notes", { hidden: true }, summary, kept);
  const scroller = h(".scroller", null, earlier, entries, open);
  const card = (one) => entryCard(one, key, agent, !lane, String(one.id) === entry);
  let newest = 0;

  const find = async ({ q }) => (location.hash = toSearch(q, key));
  const label = "Search this session";
  const box = h("input", { type: "search", name: "q", placeholder: label, "aria-label": label, required: true });
  root.classList.add("tall");
  root.append(h(".banner", null, top, form(".find", find, box), notes), scroller);

  function offerEarlier(before) {
    const load = async () => {
      const page = await get(`${path}/transcript`, { lane, before });
      const fromEnd = scroller.scrollHeight - scroller.scrollTop;
      entries.prepend(...page.entries.map(card));
      offerEarlier(page.earlier);
      scroller.scrollTop = scroller.scrollHeight - fromEnd;
    };
    fill(earlier, before && action("", "earlier", "Show earlier", load));
  }

  // A search hit shows with what led up to it, and stands still.
  await (entry ? refresh() : keepFresh(signal, refresh));

  async function refresh() {
    const [session, page, turns, itsNotes] = await Promise.all([
      get(path),
      get(`${path}/transcript`, { lane, before: entry && Number(entry) + 1 }),
      entry ? [] : get("/api/turns"),
      get(`${path}/notes`),
    ]);
    if (signal.aborted) return;
    const size = `${counted(session.turns, "turn")} in ${counted(session.lanes, "lane")}`;
    const whole = h("a", { href: toSession(key) }, entry ? "Go to the latest" : "Show all lanes");
    fill(top, heading(title, [`${agent} · ${where} · ${size}`, (lane || entry) && [" · ", whole]]));
    notes.hidden = !itsNotes.length;
    fill(summary, counted(itsNotes.length, "note"));
    fill(kept, itsNotes.map(noteCard));

    const running = turns.filter((t) => !t.ended_at && (lane ? t.lane === lane : t.session === key));
    keepAtEnd(scroller, () => {
      // With more than a page of news there would be a gap, so the page starts over.
      if (!page.entries.some((one) => one.id === newest)) {
        entries.replaceChildren();
        newest = 0;
        offerEarlier(page.earlier);
      }
      entries.append(...page.entries.filter((one) => one.id > newest).map(card));
      newest = page.entries.at(-1)?.id ?? 0;
      const nothing = !newest && !running.length && empty("Nothing is here", "It may have expired.");
      fill(open, running.map(openCard), nothing);
    });
  }
}

function entryCard(entry, session, agent, linksLane, found) {
  const notes = [
    h("time", null, moment(entry.at)),
    !entry.turn && h("span", null, entry.trusted ? "background" : "background, not allowed"),
    entry.outcome && entry.outcome !== "answered" && pill(entry.outcome),
    linksLane && h("a", { href: toSession(session, { lane: entry.lane }) }, "Lane"),
    entry.turn && h("a", { href: toTurn(entry.turn) }, "Why?"),
  ];
  return h(
    "article.card.exchange",
    { class: found && "found" },
    message("request", entry.speaker, entry.text, notes),
    entry.narration && h("details.narration", null, h("summary", null, "Said on the way"), markdown(entry.narration)),
    entry.answer && message("answer", agent, entry.answer),
  );
}

function noteCard({ number, at, author, trusted, text }) {
  const about = [h("span", null, `note ${number}${trusted ? "" : ", untrusted"}`), h("time", null, moment(at))];
  return h("article.card.exchange", null, message("request", author, text, about));
}

function openCard({ id, speaker, title, state }) {
  const notes = [pill(state), h("a", { href: toTurn(id) }, "Why?")];
  return h("article.card.exchange", { "data-key": id }, message("request", speaker, title, notes));
}
