// The projects, their checkouts, and the room that all of it takes.

import { post } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { ago, describePlace, inBytes, number } from "../format.js";
import { learnNames, placeOfKey } from "../names.js";
import { pager } from "../paging.js";
import { action, empty, heading, pill, section, table, toast } from "../parts.js";

const USES = {
  checkouts: ["Checkouts", "one for each thread"],
  reserve: ["Reserve", "ready for new threads"],
  mirrors: ["Mirrors", "what checkouts share"],
  homes: ["Homes", "agents' caches and tools"],
};

export async function projects(root, _, signal) {
  root.append(heading("Projects", "Each thread works in a checkout of its own. Sizes are this machine's."));
  const lists = root.appendChild(h(".stack"));
  const pages = pager("/api/projects", "checkouts");

  async function refresh() {
    const { projects, checkouts, bytes } = await pages.read();
    await learnNames(checkouts.map((one) => one.lane).filter(Boolean));
    fill(
      lists,
      h(".figures", null, Object.entries(bytes).map(figure)),
      section(
        "In the config",
        projects.length
          ? table(["Name", "Repository", "Setup", "Checkouts", "Size"], projects.map(projectRow))
          : empty("There is no project", "Add one with “laneway config set projects.app.url URL”."),
      ),
      checkouts.length > 0 &&
        section(
          "Checkouts",
          table(["Branch", "Where", "State", "Size", ""], checkouts.map(checkoutRow)),
          pages.moreButton(refresh),
        ),
    );
  }
  await keepFresh(signal, refresh);
}

function figure([use, bytes]) {
  const [label, note] = USES[use];
  return h(".card.figure", null, h("h2", null, label), h("strong", null, inBytes(bytes)), h("small.muted", null, note));
}

function projectRow({ name, source, base, setup, checkouts, bytes }) {
  return [
    name,
    h("strong", null, name),
    [h("code", null, source), base && h("p.muted", null, `from ${base}`)],
    setup ? h("code", null, setup) : h("span.muted", null, "None"),
    number(checkouts),
    inBytes(bytes),
  ];
}

function checkoutRow({ path, state, bytes, lane, project, branch, used_at: at }) {
  const release = () => post("/api/projects/release", { lane }).then(() => toast("Released. Its work is kept."));
  return [
    path,
    [h("code", { title: path }, branch ?? path), h("p.muted", null, project)],
    lane && h("bdi", { title: lane }, describePlace(placeOfKey(lane))),
    [pill(state), h("p.muted", null, `used ${ago(at)}`)],
    inBytes(bytes),
    h(".buttons", null, lane && state === "checked out" && action(".small", "release", "Release", release)),
  ];
}
