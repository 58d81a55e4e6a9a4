// What a thread has made: its pull requests with their checks, and its changes.

import { get, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { describeAddress } from "../format.js";
import { toThread } from "../links.js";
import { codeBlock, markdown, outward, prepare } from "../markup.js";
import { learnNames } from "../names.js";
import { pill } from "../parts.js";

// Checks end without any news here, and a forge's rate limit is shared with the gateway's own calls.
const ASK_FORGE_EVERY_MS = 30_000;

export function threadPanel(session, lane, signal) {
  const path = url`/api/sessions/${session}/lanes/${lane}`;
  const [back, pulls, patch] = [h("p"), h(".pulls"), h(".patch", { tabindex: 0 })];
  const changes = h("details.notes", { hidden: true, ontoggle: readChanges }, h("summary", null, "Changes"), patch);
  const report = (where) => (error) => fill(where, h("p.problem", null, error.message));
  let known = {};

  async function readChanges() {
    if (!changes.open) return;
    if (!patch.firstChild) fill(patch, h("p.muted", null, "Reading the checkout…"));
    try {
      const { text, whole } = await get(`${path}/changes`);
      await prepare([text]);
      fill(patch, markdown(text), whole && [h("h2", null, "The whole patch"), codeBlock(whole, "diff")]);
    } catch (error) {
      report(patch)(error);
    }
  }

  async function readPulls() {
    if (!known.pushed_at || document.hidden) return;
    const branches = await get(`${path}/branches`);
    await prepare(branches.map((branch) => branch.problem));
    fill(pulls, branches.map(branchLine));
  }

  keepFresh(signal, async () => {
    const before = known;
    known = await get(path);
    changes.hidden = !known.has_project;
    if (known.address !== before.address) linkBack(path, known).then((link) => fill(back, link), console.warn);
    if (known.pushed_at !== before.pushed_at) readPulls().catch(report(pulls));
    if (known.last_entry !== before.last_entry) readChanges();
  }).catch(console.warn);
  const timer = setInterval(() => readPulls().catch(report(pulls)), ASK_FORGE_EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return h(".made", null, back, pulls, changes);
}

async function linkBack(path, { address, chat_thread: thread }) {
  if (thread) return h("a", { href: toThread(thread) }, "Open in Chat");
  const [link] = await Promise.all([get(`${path}/link`), learnNames([address])]);
  return link.url && outward(link.url, `Open in ${describeAddress(address)}`);
}

function branchLine({ name, pull, checks, problem }) {
  const check = ({ name, state, url }) => h("li", null, pill(state), outward(url, name));
  return h(
    "div",
    { "data-key": name },
    h("p", null, h("code", null, name), pull && [outward(pull.url, `#${pull.number} `, h("bdi", null, pull.title)), pill(pull.state)]),
    checks.length > 0 && h("ul", { "aria-label": "Checks" }, checks.map(check)),
    problem && h(".problem", null, markdown(problem)),
  );
}
