// Work that starts by the clock.

import { get, post, remove, url } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, moment } from "../format.js";
import { action, choice, empty, field, form, heading, table } from "../parts.js";

const EXAMPLES = { cron: "0 9 * * 1-5", every: "30m", at: "2030-01-31 09:00" };
const KINDS = [["cron", "By cron"], ["every", "At an interval"], ["at", "Once"]];

export async function schedules(root) {
  const list = h("section.card");
  let shown = [];

  async function load(after) {
    const page = await get("/api/schedules", { after });
    shown = [...(after ? shown : []), ...page.schedules];
    fill(
      list,
      shown.length
        ? table(["Name", "When", "Where", "Next", ""], shown.map((one) => row(one, load)))
        : empty("Nothing is scheduled", "Add one below, or ask an agent to remind you."),
      page.next && action(".quiet", "more", "Show more", () => load(page.next)),
    );
  }

  const [{ agents }] = await Promise.all([get("/api/status"), load()]);
  root.append(heading("Schedules", "Each runs in its chat's session, on a lane of its own."), list, addForm(agents, load));
}

function row({ name, source, agent, prompt, to, when, next_at: next, failures }, reload) {
  async function discard() {
    if (!confirm(`Remove the schedule ${name}?`)) return;
    await remove(url`/api/schedules/${name}`);
    await reload();
  }
  return [
    name,
    [h("strong", null, name), h("p.muted.brief", null, prompt)],
    when,
    [h("code", null, to), agent && h("p.muted", null, agent)],
    [next ? moment(next) : "Over", failures > 0 && h("p.problem", null, `${counted(failures, "failure")} in a row`)],
    h(
      ".buttons",
      null,
      source === "config" ? h("small.muted", null, "In the config") : action(".small.danger", name, "Remove", discard),
    ),
  ];
}

function addForm(agents, reload) {
  const when = h("input", { name: "when", required: true, placeholder: EXAMPLES.cron });
  const onchange = (event) => (when.placeholder = EXAMPLES[event.target.value]);
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();

  async function add({ kind, when, ...values }, element) {
    await post("/api/schedules", { ...values, [kind]: when });
    element.reset();
    await reload();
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
    field("Time zone", h("input", { name: "timezone", value: timeZone })),
    prompt,
    h(".buttons.wide", null, h("button.primary", null, "Add")),
  );
}
