// The pages, and the sessions with their lanes inside.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { ago, counted, describeSession } from "./format.js";
import { current, toSession } from "./links.js";
import { action } from "./parts.js";

const OPEN_AT_FIRST = 3;
const MOST_LANES = 8;

const known = new Map();
const toggled = new Map();
let openTurns = [];
let next;

export async function refreshSidebar() {
  const [status, page, turns] = await Promise.all(
    ["/api/status", "/api/sessions", "/api/turns?limit=50"].map((path) => get(path)),
  );
  document.querySelector("#approvals-count").textContent = status.approvals || "";
  document.querySelector("#pairing-count").textContent = status.pairing_requests || "";
  openTurns = turns.filter((turn) => !turn.ended_at);
  // Pages that were asked for stay. Otherwise the list is the newest page and no more.
  if (known.size <= page.sessions.length || !page.next) {
    known.clear();
    next = page.next;
  }
  take(page);
}

async function showMore() {
  const page = await get("/api/sessions", { after: next });
  next = page.next;
  take(page);
}

function take(page) {
  for (const session of page.sessions) known.set(session.key, session);
  drawSidebar();
}

export function drawSidebar() {
  const shown = current();
  for (const link of document.querySelectorAll("#pages a")) {
    link.ariaCurrent = link.hash === `#/${shown.page}` ? "page" : null;
  }
  const sessions = [...known.values()].sort((a, b) => b.last_active - a.last_active);
  fill(
    document.querySelector("#sessions"),
    h("ul", null, sessions.map((session, index) => sessionItem(session, index, shown))),
    next === null && !known.size && h("p.muted", null, "Each conversation will be listed here."),
    next && action(".quiet", "more", "Show more", showMore),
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
