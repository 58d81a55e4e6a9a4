// From no config to a connected bot and a project, as `laneway init` goes.

import { get, post } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { choice, field, form, heading, section } from "../parts.js";

const FORGES = [["", "GitHub, or none"], ["gitea", "Gitea"], ["forgejo", "Forgejo"], ["github", "GitHub Enterprise"]];
const LEVELS = { ok: "answered", warning: "waiting", problem: "failed" };

const input = (name, props) => h("input", { name, autocapitalize: "off", autocomplete: "off", ...props });
const secret = (name, props) => input(name, { type: "password", ...props });
const advice = (...text) => h("p.muted.wide.advice", null, text);
const step = (title, ...fields) => h("fieldset.card.fields", null, h("legend", null, title), fields);

export async function setup(root, _, signal) {
  const offer = await get("/api/setup");
  if (!offer.needed) return nextSteps(root, [], signal);
  const found = h("div", { role: "status" });

  async function submit(values) {
    const isAnswer = ([name]) => name.startsWith("answer.");
    const answers = Object.entries(values).filter(isAnswer).map(([name, value]) => [name.split(".")[1], value]);
    const others = Object.entries(values).filter((entry) => !isAnswer(entry));
    fill(found, h("p.muted", null, "Checking…"));
    const wishes = { ...Object.fromEntries(others), answers: Object.fromEntries(answers) };
    const { written, findings } = await post("/api/setup", wishes).finally(() => fill(found));
    if (written) return nextSteps(root, findings, signal);
    fill(found, section("Nothing was written", findingList(findings)));
  }

  root.classList.add("narrow");
  root.append(
    heading("Set up laneway", `This writes ${offer.path}, and keeps the secrets beside it, for you alone.`),
    form(
      ".stack",
      submit,
      agentStep(offer),
      projectStep(),
      botStep(offer.platforms),
      found,
      h(".buttons", null, h("button.primary", null, "Check and start"), h("a.button", { href: "#/chat" }, "Try a chat first")),
    ),
  );
}

function agentStep({ agents, to_install: toInstall }) {
  const key = h(".contents");
  const askForKey = ({ key: variable }) =>
    fill(key, variable && field(variable, secret("agent_key", { "data-key": variable, placeholder: "Empty if it is logged in" })));
  const onchange = (event) => askForKey(agents[event.target.selectedIndex]);
  askForKey(agents[0]);
  const commands = Object.values(toInstall).map((name) => [h("br"), h("code", null, `npm install -g ${name}`)]);
  return step(
    "1. The agent",
    field("Agent", choice("agent", agents.map(({ preset }) => [preset, preset]), { onchange })),
    key,
    agents.length === 1 && advice("The demo agent has no model. Install one of these, and reload this page:", commands),
  );
}

function projectStep() {
  return step(
    "2. The project, if any",
    field("Repository's URL, or a folder", input("project", { placeholder: "https://github.com/acme/app" })),
    field("Command that sets a checkout up", input("setup", { placeholder: "uv sync" })),
    field("Token for pull requests", secret("project_token", { placeholder: "Empty for your git login" })),
    field("Forge", choice("forge", FORGES)),
  );
}

function botStep(platforms) {
  const questions = h(".contents");
  const ask = ({ key, variable, secret: isSecret, required }) =>
    field(required ? variable : `${variable} (optional)`, (isSecret ? secret : input)(`answer.${key}`, { required }));
  function onchange(event) {
    const chosen = platforms.find(({ name }) => name === event.target.value);
    questions.replaceChildren(...(chosen ? [advice(chosen.guide), ...chosen.questions.map(ask)] : []));
  }
  const options = [["", "Only here and in the terminal"], ...platforms.map(({ name, label }) => [name, label])];
  return step("3. The bot", field("Where will you chat?", choice("platform", options, { onchange })), questions);
}

function findingList(findings) {
  const item = ({ level, text, fix }) =>
    h(
      "li",
      null,
      h("span.dot", { "data-state": LEVELS[level] ?? level, role: "img", "aria-label": level }),
      h("div", null, text, fix && h("p.muted", null, fix)),
    );
  return h("ul.findings", null, findings.map(item));
}

async function nextSteps(root, findings, signal) {
  const [state, rest] = [h("div"), h("div")];
  const pairing = form(
    ".card.lookup",
    (values) => post("/api/setup/admin", values),
    advice("Send the bot a direct message. It answers with a code, which makes you its admin."),
    field("The code", input("code", { required: true })),
    h("button.primary", null, "Pair"),
  );
  root.classList.add("narrow");
  root.replaceChildren(heading("laneway is set up"), state, pairing, rest);
  await keepFresh(signal, async () => {
    const [{ accounts }, { without_admin: waiting }] = await Promise.all([get("/api/status"), get("/api/setup")]);
    const connections = accounts.map(({ name, problem }) => ({
      level: problem ? "warning" : "ok",
      text: `The bot ${name}: ${problem ?? "connected"}`,
    }));
    const all = [...findings, ...connections];
    fill(state, all.length > 0 && section("What was found", findingList(all)));
    pairing.hidden = !waiting.length;
    const ready = accounts.length > 0 && !waiting.length && h("p", null, "You are paired. Write to the bot again, and it answers.");
    fill(rest, h(".buttons", null, ready, h("a.button", { href: "#/chat" }, "Start a chat here")));
  });
}
