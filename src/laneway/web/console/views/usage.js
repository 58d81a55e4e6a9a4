// Tokens and cost: by day, by agent and by person.

import { get } from "../api.js";
import { h } from "../dom.js";
import { dollars, number } from "../format.js";
import { empty, heading, segments, table } from "../parts.js";

const PERIODS = [["7", "7 days"], ["30", "30 days"], ["90", "90 days"]];
const COLOURS = 6;

const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);

function price(rows) {
  const cost = sum(rows, "cost");
  if (!sum(rows, "unpriced")) return dollars(cost);
  return cost ? `at least ${dollars(cost)}` : "cost unknown";
}

export async function usage(root, { days = "30" }) {
  const [{ days: dates, rows }, people] = await Promise.all(
    ["/api/usage", "/api/usage/people"].map((path) => get(path, { days })),
  );
  const choose = (value) => (location.hash = `#/usage?days=${value}`);
  root.append(heading("Usage", "As the agents report it.", segments("Period", PERIODS, days, choose)));
  if (!rows.length) {
    root.append(empty("Nothing was used in this period", "Some agents report no tokens."));
    return;
  }

  const byAgent = Map.groupBy(rows, (row) => row.agent);
  const agents = [...byAgent.keys()].sort();
  const colour = (agent) => `--tone: var(--series-${agents.indexOf(agent) % COLOURS})`;
  const totals = (label, its) => [null, label, number(sum(its, "tokens")), number(sum(its, "cached")), price(its)];
  const agentRow = (agent) => totals([h("span.dot", { style: colour(agent) }), " ", agent], byAgent.get(agent));
  const personRow = (one) => totals(decodeURIComponent(one.person) || "Unattended work", [one]);
  const card = (name, list) => h("section.card.amounts", null, table([name, "Tokens", "Cached", "Cost"], list));
  const total = `${number(sum(rows, "tokens"))} tokens · ${price(rows)}`;
  root.append(
    h(
      "section.card",
      null,
      h("header", null, h("h2", null, "Tokens a day"), h("span.muted", null, total)),
      chart(dates, rows, colour),
    ),
    h(".pair", null, card("Agent", agents.map(agentRow)), card("Person", people.map(personRow))),
  );
}

function chart(dates, rows, colour) {
  const byDay = Map.groupBy(rows, (row) => row.day);
  const peak = Math.max(1, ...[...byDay.values()].map((its) => sum(its, "tokens")));
  const piece = (row) => h("i", { style: `height: ${(100 * row.tokens) / peak}%; ${colour(row.agent)}` });
  function column(day) {
    const its = byDay.get(day) ?? [];
    const title = `${day}: ${number(sum(its, "tokens"))} tokens, ${price(its)}`;
    return h("div", { title, role: "img", "aria-label": title }, its.map(piece));
  }
  return h(
    ".chart",
    null,
    h("small.muted", null, number(peak)),
    h(".columns", null, dates.map(column)),
    h(".axis", null, h("span", null, dates[0]), h("span", null, "today")),
  );
}
