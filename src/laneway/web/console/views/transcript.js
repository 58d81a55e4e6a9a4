// A session's history, or one thread's, with its open turns and their questions at the end.

import { get, post, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { counted, describeSession, moment } from "../format.js";
import { toSearch, toSession, toTurn } from "../links.js";
import { prepare } from "../markup.js";
import { learnNames } from "../names.js";
import { action, empty, form, heading, pill } from "../parts.js";
import { approvalCards, calm, prepareCards } from "./approvals.js";
import { drawnOnce, keepAtEnd, keepEndInView, keepInView, markdownOf, message, shownMessage } from "./messages.js";
import { markWords } from "./search.js";
import { threadPanel } from "./thread.js";

const AROUND_A_HIT = 10;

export async function transcript(root, { id: key, lane, entry, q, place }, signal) {
  const path = url`/api/sessions/${key}`;
  const read = (options) => get(`${path}/transcript`, { lane, ...options });
  const hit = Number(entry);
  const [top, above, list, below, open] = ["div", ".centre", ".messages", ".centre", ".messages"].map((name) => h(name));
  const [summary, kept] = [h("summary"), h(".messages")];
  const notes = h("details.notes", { hidden: true }, summary, kept);
  const scroller = h(".scroller", { tabindex: 0 }, above, list, below, open);
  const cards = approvalCards();
  const elements = drawnOnce((one) => {
    const card = entryCard(one, key, !lane, one.id === hit);
    if (one.id === hit && q) markWords(card, q);
    return card;
  });
  let [running, soFar, approvals] = [[], [], []];
  let shown = hit ? await readAround() : await read();
  while (shown.earlier > place.earliest) await readEarlier();
  while (shown.later && shown.later < place.latest) await readLater();

  const find = async ({ q }) => (location.hash = toSearch(q, key));
  const label = "Search this session";
  const box = h("input", { type: "search", name: "q", placeholder: label, "aria-label": label, required: true });
  root.classList.add("tall");
  root.append(h(".banner", null, top, form(".find", find, box), notes, lane && threadPanel(key, lane, signal)), scroller);

  await keepFresh(signal, refresh);
  keepEndInView(scroller, signal);
  const found = list.querySelector(".found");
  (found?.querySelector("mark") ?? found)?.scrollIntoView({ block: "center" });

  async function readAround() {
    const limit = AROUND_A_HIT;
    const [before, after] = await Promise.all([read({ before: hit + 1, limit }), read({ after: hit, limit })]);
    return { entries: [...before.entries, ...after.entries], earlier: before.earlier, later: after.later };
  }

  async function readEarlier() {
    const { entries, earlier } = await read({ before: shown.earlier });
    shown = { ...shown, entries: [...entries, ...shown.entries], earlier };
  }

  async function readLater() {
    const { entries, later } = await read({ after: shown.later });
    shown = { ...shown, entries: [...shown.entries, ...entries], later };
  }

  async function showEarlier() {
    await readEarlier();
    place.earliest = shown.earlier ?? 0;
    await draw(keepInView);
  }

  async function showLater() {
    await readLater();
    place.latest = shown.entries.at(-1).id;
    await draw((_, change) => change());
  }

  /** Join the latest page to those that are shown. With more than a page of news, it waits below. */
  function take(page) {
    const [first, last] = [page.entries[0], shown.entries.at(-1)];
    if (!page.earlier || !last) shown = page;
    else if (first.id > last.id) shown = { ...shown, later: last.id };
    else {
      const older = shown.entries.filter((one) => one.id < first.id);
      shown = older.length ? { ...shown, entries: [...older, ...page.entries] } : page;
    }
  }

  async function refresh() {
    const [session, page, turns, asking, itsNotes] = await Promise.all([
      get(path),
      !shown.later && read(),
      get("/api/turns"),
      get("/api/approvals"),
      get(`${path}/notes`),
      learnNames([key]),
    ]);
    if (signal.aborted) return;
    const { title, agent, where } = describeSession(key);
    const size = `${counted(session.turns, "turn")} in ${counted(session.lanes, "lane")}`;
    const whole = h("a", { href: toSession(key) }, lane ? "Show all threads" : "Go to the latest");
    fill(top, heading(title, [`${agent} · ${where} · ${size}`, (lane || entry) && [" · ", whole]]));
    notes.hidden = !itsNotes.length;
    fill(summary, counted(itsNotes.length, "note"));
    fill(kept, itsNotes.map(noteCard));

    const isHere = (one) => (lane ? one.lane === lane : one.session === key);
    [running, approvals] = [turns.filter((turn) => !turn.ended_at && isHere(turn)), asking.filter(isHere)];
    soFar = page.so_far ?? [];
    if (page) take(page);
    await draw(keepAtEnd);
  }

  async function draw(keepPlace) {
    const { entries, earlier, later } = shown;
    const texts = [...entries.flatMap((one) => one.messages), ...soFar].flatMap(markdownOf);
    await Promise.all([prepare(texts), prepareCards(approvals), calm()]);
    const nothing = !entries.length && !running.length && empty("Nothing is here", "It may have expired.");
    keepPlace(scroller, () => {
      fill(above, earlier && action("", "earlier", "Show earlier", showEarlier));
      fill(list, elements(entries));
      fill(below, later && action("", "later", "Show later", showLater));
      fill(open, !later && [running.map((turn) => openCard(turn, soFar)), cards(approvals)], nothing);
    });
  }
}

function entryCard(entry, session, linksLane, found) {
  const notes = [
    h("time", null, moment(entry.at)),
    !entry.turn && h("span", null, entry.trusted ? "background" : "background, not allowed"),
    linksLane && h("a", { href: toSession(session, { lane: entry.lane }) }, "Thread"),
    entry.turn && h("a", { href: toTurn(entry.turn) }, "Why?"),
  ];
  const retry = (turn) => post(url`/api/turns/${turn}/retry`);
  const draw = (said, index) => shownMessage(said, retry, !index && notes);
  return h("article.card.exchange", { class: found && "found" }, entry.messages.map(draw));
}

function noteCard({ number, at, author, trusted, text }) {
  const about = [h("span", null, `note ${number}${trusted ? "" : ", untrusted"}`), h("time", null, moment(at))];
  return h("article.card.exchange", null, message("request", author, text, about));
}

function openCard({ id, speaker, title, state }, soFar) {
  const notes = [pill(state), h("a", { href: toTurn(id) }, "Why?")];
  const its = soFar.filter((said) => said.turn === id).map((said) => shownMessage(said));
  return h("article.card.exchange", { "data-key": id }, message("request", speaker, title, notes), its);
}
