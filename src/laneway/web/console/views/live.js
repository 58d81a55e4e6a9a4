// What is going on now: the slots, what waits for a person, and the timeline.

import { get } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import { learnNames } from "../names.js";
import { empty, heading, segments } from "../parts.js";
import { approvalCards, prepareCards } from "./approvals.js";
import { timeline, turnsWithin } from "./timeline.js";

const SPANS = [[60, "1 min"], [600, "10 min"], [3600, "1 h"], [86400, "24 h"]];
const MOST_CELLS = 16;
const ANSWERED_STAYS_MS = 5000;
let chosenSpan;

export async function live(root, _, signal) {
  let status, turns, approvals, span;
  const cards = approvalCards(ANSWERED_STAYS_MS);

  function draw() {
    const shown = ([seconds]) => turnsWithin(turns, seconds).length;
    span = chosenSpan ?? span ?? (SPANS.slice(1).find(shown) ?? SPANS[1])[0];
    fill(
      root,
      heading("Live", null, h(".accounts", null, status.accounts.map(accountChip))),
      status.accounts.filter((account) => account.problem).map(accountProblem),
      h(".figures", null, figures(status)),
      cards(approvals),
      h(
        "section.card",
        { "data-key": "timeline" },
        h("header", null, h("h2", null, "Timeline"), segments("Period", SPANS, span, chooseSpan)),
        shown([span]) ? timeline(turns, span) : nothingYet(turns),
      ),
    );
  }

  function chooseSpan(seconds) {
    chosenSpan = seconds;
    draw();
  }

  await keepFresh(signal, async () => {
    [status, turns, approvals] = await Promise.all(
      ["/api/status", "/api/turns", "/api/approvals"].map((path) => get(path)),
    );
    await Promise.all([prepareCards(approvals), learnNames(turns.map((turn) => turn.address))]);
    if (!signal.aborted) draw();
  });
  // Only the clock moves between changes, and that needs nothing from the gateway.
  const timer = setInterval(() => (signal.aborted ? clearInterval(timer) : draw()), 1000);
}

function figures({ load, max_concurrent: cap }) {
  const figure = (state, label, value, note) =>
    h(
      ".card.figure",
      { "data-state": state },
      h("h2", null, h("span.dot"), label),
      h("strong", null, value),
      note,
    );
  const note = (text) => h("small.muted", null, text);
  const cells = Math.min(cap, MOST_CELLS);
  const cell = (_, index) => h("i", { class: index < (load.running / cap) * cells && "taken" });
  const slots = [number(load.running), h("span.muted", null, ` of ${counted(cap, "slot")}`)];
  return [
    figure("running", "Running", slots, h(".slots", null, Array.from({ length: cells }, cell))),
    figure("waiting", "Waiting", number(load.waiting), note("for a person or an agent")),
    figure("queued", "Queued", number(load.queued), note("for a lane or a slot")),
    figure(
      load.refused ? "failed" : "answered",
      "Outbox",
      number(load.unsent),
      note(load.refused ? `and ${counted(load.refused, "post")} refused` : "posts still to send"),
    ),
  ];
}

function accountChip({ name, platform, problem }) {
  const [state, label] = problem ? ["failed", "not connected"] : ["answered", "connected"];
  const dot = h("span.dot", { "data-state": state, role: "img", "aria-label": label });
  return h("span.chip", null, dot, name, name === platform ? "" : h("span.muted", null, platform));
}

const accountProblem = ({ name, problem }) => h("p.problem", null, `Account ${name}: ${problem}`);

function nothingYet(turns) {
  return empty(
    turns.length ? "Nothing ran in this period" : "Nothing has run yet",
    "Each turn shows here as soon as its message arrives.",
    h("a.button.primary", { href: "#/chat" }, "Start a chat"),
  );
}
