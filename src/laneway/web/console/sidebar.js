// The pages, and the sessions with their lanes inside.

import { get } from "./api.js";
import { oneAtATime } from "./changes.js";
import { fill, h } from "./dom.js";
import { ago, counted, describeSession, TIME_ZONE } from "./format.js";
import { current, toSession } from "./links.js";
import { learnNames } from "./names.js";
import { pager } from "./paging.js";

const OPEN_AT_FIRST = 3;
const MOST_LANES = 8;

const pages = pager("/api/sessions", "sessions", 25);
const filter = document.querySelector("#filter");
const toggled = new Map();
let [sessions, openTurns] = [null, []];

document.querySelector("#zone").textContent = `Times are in ${TIME_ZONE}.`;
filter.oninput = () => {
  pages.reset();
  refreshSessions().catch(console.warn);
};

export async function refreshSidebar() {
  const [status, turns] = await Promise.all([get("/api/status"), get("/api/turns?limit=50")]);
  document.querySelector("#approvals-count").textContent = status.approvals || "";
  document.querySelector("#pairing-count").textContent = status.pairing_requests || "";
  openTurns = turns.filter((turn) => !turn.ended_at);
  await refreshSessions();
}

const refreshSessions = oneAtATime(async () => {
  const page = await pages.read({ q: filter.value.trim() });
  await learnNames(page.sessions.map((session) => session.key));
  sessions = page.sessions;
  drawSidebar();
});

export function drawSidebar() {
  const shown = current();
  for (const link of document.querySelectorAll("#pages a")) {
    link.ariaCurrent = link.hash === `#/${shown.page}` ? "page" : null;
  }
  if (!sessions) return;
  const nothing = filter.value.trim() ? "No session has that in its name." : "Each conversation will be listed here.";
  fill(
    document.querySelector("#sessions"),
    h("ul", null, sessions.map((session, index) => sessionItem(session, index, shown))),
    !sessions.length && h("p.muted", null, nothing),
    pages.moreButton(refreshSessions),
  );
}

function sessionItem(session, index, shown) {
  const { key } = session;
  const { title, agent, where } = describeSession(key);
  const lanes = lanesOf(session);
  const here = shown.id === key;
  const open = toggled.get(key) ?? (here || index < OPEN_AT_FIRST);
  const onclick = () => {
    toggled.set(key, !open);
    drawSidebar();
  };
  const unseen = session.lanes - lanes.length;
  return h(
    "li.session",
    { "data-key": key },
    h("button.twist", { "aria-expanded": String(open), "aria-label": `Lanes of ${title}`, onclick }),
    h(
      "a",
      { href: toSession(key), title: key, "aria-current": here && !shown.lane && "page" },
      h("strong.clip", null, title),
      h("small.clip", null, `${agent} · ${where} · ${ago(session.last_active)}`),
    ),
    open &&
      h(
        "ul.lanes",
        null,
        lanes.map((lane) => laneItem(key, lane, here && shown.lane === lane.key)),
        unseen > 0 && h("li.muted", null, `and ${counted(unseen, "other lane")}`),
      ),
  );
}

function lanesOf(session) {
  const lanes = new Map();
  for (const { lane, title, state } of openTurns.filter((turn) => turn.session === session.key)) {
    if (!lanes.has(lane)) lanes.set(lane, { key: lane, title, state });
  }
  for (const lane of session.latest_lanes) lanes.set(lane.key, { ...lanes.get(lane.key), ...lane });
  return [...lanes.values()].slice(0, MOST_LANES);
}

function laneItem(session, { key, title, state = "idle" }, here) {
  return h(
    "li",
    { "data-key": key },
    h(
      "a",
      { href: toSession(session, { lane: key }), title: key, "aria-current": here && "page" },
      h("span.dot", { "data-state": state, role: "img", "aria-label": state }),
      h("span.clip", null, title || "(no text)"),
    ),
  );
}
