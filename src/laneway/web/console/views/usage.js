// Tokens and cost: by day, by agent and by person.

import { get } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { describePerson, dollars, number } from "../format.js";
import { learnPlaces, placeOfPerson } from "../names.js";
import { action, empty, heading, segments, table } from "../parts.js";

const PERIODS = [["7", "7 days"], ["30", "30 days"], ["90", "90 days"]];
const COLOURS = 6;
const AMOUNTS = ["tokens", "cached", "unpriced", "cost"];
const [PEOPLE_AT_FIRST, MOST_PEOPLE] = [20, 100];

const compact = (value) => value.toLocaleString([], { notation: "compact" });
const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);

function price(rows) {
  const cost = sum(rows, "cost");
  if (!sum(rows, "unpriced")) return cost > 0 && cost < 0.005 ? "under $0.01" : dollars(cost);
  return cost ? `at least ${dollars(cost)}` : "cost unknown";
}

export async function usage(root, { days = "30" }, signal) {
  const choose = (value) => (location.hash = `#/usage?days=${value}`);
  root.append(heading("Usage", "As the agents report it.", segments("Period", PERIODS, days, choose)));
  const body = root.appendChild(h(".stack"));
  let limit = PEOPLE_AT_FIRST;
  const showMore = () => {
    limit = MOST_PEOPLE;
    return refresh();
  };

  async function refresh() {
    const daily = await get("/api/usage", { days });
    // Adding up by person takes longest, so the rest doesn't wait for it.
    if (!body.hasChildNodes()) draw(daily);
    const people = await get("/api/usage/people", { days, limit });
    await learnPlaces(people.map((one) => placeOfPerson(one.person)));
    draw(daily, people);
  }

  function draw({ days: dates, rows }, people) {
    const more = people?.length === limit && limit < MOST_PEOPLE && action(".quiet", "more", "Show more", showMore);
    fill(
      body,
      rows.length
        ? report(dates, rows, people, more)
        : empty("Nothing was used in this period", "Some agents report no tokens."),
    );
  }
  await keepFresh(signal, refresh);
}

function report(dates, rows, people, more) {
  const byAgent = Map.groupBy(rows, (row) => row.agent);
  const agents = [...byAgent.keys()].sort();
  const colour = (agent) => `--tone: var(--series-${agents.indexOf(agent) % COLOURS})`;
  const agentRow = (agent) => totals([h("span.dot", { style: colour(agent) }), " ", agent], byAgent.get(agent));
  const byDay = [...Map.groupBy(rows, (row) => row.day)].reverse().map(([day, its]) => totals(day, its));
  const card = (name, list, ...below) =>
    h("section.card.amounts", { "data-key": name }, table([name, "Tokens", "Cost"], list), below);
  const total = `${number(sum(rows, "tokens"))} tokens · ${price(rows)}`;
  return [
    h(
      "section.card",
      null,
      h("header", null, h("h2", null, "Tokens a day"), h("span.muted", null, total)),
      chart(dates, rows, colour),
    ),
    h(
      ".pair",
      null,
      h(".stack", null, card("Agent", agents.map(agentRow)), people && card("Person", byPerson(rows, people), more)),
      card("Day", byDay),
    ),
  ];
}

/** Those who are left out share a row, so that the column adds up to the total. */
function byPerson(rows, people) {
  const who = ({ person }) => h("bdi", { title: person }, describePerson(person) || "Unattended work");
  const others = Object.fromEntries(AMOUNTS.map((name) => [name, Math.max(0, sum(rows, name) - sum(people, name))]));
  const rest = others.tokens ? [totals("Everyone else", [others])] : [];
  return [...people.map((one) => totals(who(one), [one])), ...rest];
}

function totals(label, rows) {
  const cached = sum(rows, "cached") > 0 && h("small.muted", null, `${compact(sum(rows, "cached"))} cached`);
  return [null, label, [h("p", null, number(sum(rows, "tokens"))), cached], price(rows)];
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
