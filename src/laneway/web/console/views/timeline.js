// A row for each lane, and on it a bar for each turn: first its time in the queue, then its run.

import { post, url } from "../api.js";
import { now } from "../changes.js";
import { h } from "../dom.js";
import { counted, describeAddress, duration } from "../format.js";
import { toSession, toTurn } from "../links.js";
import { action, pill, rest } from "../parts.js";

const MOST_LANES = 60;
const MOST_TURNS = 100;

export const turnsWithin = (turns, span) =>
  turns.filter((turn) => !turn.ended_at || turn.ended_at > now() - span);

export function stopButton({ id, title }) {
  const button = action(".small", `stop ${id}`, "Stop", () => post(url`/api/turns/${id}/stop`));
  if (title) button.ariaLabel = `Stop ${title}`;
  return button;
}

export function timeline(turns, span) {
  const lanes = [...Map.groupBy(turnsWithin(turns, span), (turn) => turn.lane).values()];
  const ended = (lane) => Boolean(leading(lane).ended_at);
  // Open lanes keep the order in which they came, so that no Stop moves from under the pointer.
  const age = (lane) => (leading(lane).ended_at ? -leading(lane).ended_at : leading(lane).id);
  lanes.sort((a, b) => ended(a) - ended(b) || age(a) - age(b));
  const ticks = [span, span / 2].map((back) => `${duration(back)} ago`);
  return h(
    ".timeline",
    null,
    h(".axis", null, [...ticks, "now"].map((tick) => h("span", null, tick))),
    lanes.slice(0, MOST_LANES).map((lane) => row(lane, span)),
    lanes.length > MOST_LANES && rest(`And ${counted(lanes.length - MOST_LANES, "more lane")}.`),
    turnsWithin(turns, span).length >= MOST_TURNS &&
      rest(`This draws the latest ${MOST_TURNS} turns, and as many open ones. Each session has all of its own.`),
  );
}

const leading = (lane) => lane.find((turn) => !turn.ended_at) ?? lane.at(-1);

function row(lane, span) {
  const turn = leading(lane);
  const behind = lane.filter((other) => !other.ended_at).length - 1;
  const who = `${turn.agent} · ${turn.speaker} · ${describeAddress(turn.address)}`;
  const seconds = (turn.ended_at ?? now()) - (turn.started_at ?? turn.created_at);
  return h(
    ".lane",
    { "data-key": turn.lane },
    h(
      "a.about",
      { href: toSession(turn.session, { lane: turn.lane }) },
      h("span.clip", null, turn.title || "(no text)"),
      h("small.clip", null, behind > 0 && h("b", null, `+${behind} queued · `), who),
    ),
    h(".track", null, lane.map((turn) => bar(turn, span))),
    h("a.standing", { href: toTurn(turn.id) }, pill(turn.state), h("small", null, duration(seconds))),
    h(".control", null, !turn.ended_at && stopButton(turn)),
  );
}

function bar(turn, span) {
  const end = turn.ended_at ?? now();
  const clamp = (at) => Math.min(end, Math.max(at, now() - span));
  const [created, started] = [turn.created_at, turn.started_at ?? end].map(clamp);
  const percent = (seconds) => `${((100 * seconds) / span).toFixed(2)}%`;
  const label = `Turn ${turn.id}, ${turn.state}: ${turn.title}`;
  const piece = (state, from, to) =>
    h("a.bar", {
      href: toTurn(turn.id),
      title: label,
      "aria-label": label,
      tabindex: -1,
      "data-key": `${turn.id} ${state}`,
      "data-state": state,
      style: `right: ${percent(now() - to)}; width: ${percent(to - from)}`,
    });
  return [
    (!turn.started_at || started - created > span / 200) && piece("queued", created, started),
    turn.started_at && piece(turn.state, started, end),
  ];
}
