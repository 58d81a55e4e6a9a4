// Work that starts by the clock.

import { get, post, remove, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { counted, moment, TIME_ZONE } from "../format.js";
import { toTurn } from "../links.js";
import { learnNames, nameAt, placeOfAddress } from "../names.js";
import { pager } from "../paging.js";
import { action, choice, empty, field, form, heading, pill, table, toast } from "../parts.js";

const EXAMPLES = { cron: "0 9 * * 1-5", every: "30m", at: "2030-01-31 09:00" };
const KINDS = [["cron", "By cron"], ["every", "At an interval"], ["at", "Once"]];
const COLUMNS = ["Name", "When", "Where", "Last run", ""];

export async function schedules(root, _, signal) {
  const list = h("section.card");
  const pages = pager("/api/schedules", "schedules");

  async function refresh() {
    const { schedules } = await pages.read();
    await learnNames(schedules.map((one) => one.address));
    fill(
      list,
      schedules.length
        ? table(COLUMNS, schedules.map(row))
        : empty("Nothing is scheduled", "Add one below, or ask an agent to remind you."),
      pages.moreButton(refresh),
    );
  }

  const [{ agents }] = await Promise.all([get("/api/status"), keepFresh(signal, refresh)]);
  root.append(heading("Schedules", "Each runs in its chat's session, on a lane of its own."), list, addForm(agents));
}

function row(schedule) {
  const { name, agent, prompt, to, address, when } = schedule;
  return [
    name,
    [h("strong", null, name), h("p.muted.brief", null, prompt)],
    [h("p", null, when), h("p.muted", null, nextRun(schedule))],
    [
      h("p", null, h("bdi", null, nameAt(placeOfAddress(address)))),
      h("code.muted", null, to),
      agent && h("p.muted", null, agent),
    ],
    lastRun(schedule),
    controls(schedule),
  ];
}

function nextRun({ next_at: next, paused, last_run: last }) {
  if (!next) return last ? "Over" : "Running now";
  return paused ? "Paused" : `Next: ${moment(next, { withZone: true })}`;
}

function lastRun({ last_run: last, failures }) {
  if (!last) return h("span.muted", null, "Not yet");
  const when = moment(last.at, { withZone: true });
  return [
    h("p", null, pill(last.state), " ", last.turn ? h("a", { href: toTurn(last.turn) }, when) : when),
    last.reason && h("p.reason", { class: failures ? "problem" : "muted" }, last.reason),
    failures > 1 && h("p.muted", null, `${counted(failures, "failure")} in a row`),
  ];
}

function controls({ name, source, paused, next_at: next }) {
  const path = url`/api/schedules/${name}`;
  const run = () => post(`${path}/run`).then(() => toast(`Started ${name}.`));
  const discard = async () => confirm(`Remove the schedule ${name}?`) && (await remove(path));
  return h(
    ".buttons",
    null,
    action(".small", "run", "Run now", run),
    next && action(".small", "pause", paused ? "Resume" : "Pause", () => post(`${path}/pause`, { paused: !paused })),
    source === "config" ? h("small.muted", null, "In the config") : action(".small.danger", "remove", "Remove", discard),
  );
}

function addForm(agents) {
  const when = h("input", { name: "when", required: true, placeholder: EXAMPLES.cron });
  const onchange = (event) => (when.placeholder = EXAMPLES[event.target.value]);

  async function add({ kind, when, ...values }, element) {
    await post("/api/schedules", { ...values, [kind]: when });
    element.reset();
  }
  const prompt = field("Prompt", h("textarea", { name: "prompt", rows: 2, required: true }));
  prompt.classList.add("wide");
  return form(
    ".card.fields",
    add,
    h("h2.wide", null, "Add a schedule"),
    field("Name", h("input", { name: "name", required: true, placeholder: "standup" })),
    field("Posts to", h("input", { name: "to", required: true, placeholder: "slack:work:C123" })),
    field("Agent", choice("agent", [["", "The chat's own"], ...agents.map((name) => [name, name])])),
    field("Runs", choice("kind", KINDS, { onchange })),
    field("When", when),
    field("Time zone", h("input", { name: "timezone", placeholder: TIME_ZONE })),
    prompt,
    h(".buttons.wide", null, h("button.primary", null, "Add")),
  );
}
