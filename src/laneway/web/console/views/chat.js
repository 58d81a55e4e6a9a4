// Talking to the agents: the terminal's main channel, a thread at a time.

import { Refusal, follow, get, post, url } from "../api.js";
import { keepFresh, noteChange } from "../changes.js";
import { fill, h } from "../dom.js";
import { toThread, toTurn } from "../links.js";
import { markdown, prepare } from "../markup.js";
import { action, choice, empty, form, heading } from "../parts.js";
import { approvalCards, calm, prepareCards } from "./approvals.js";
import { drawnOnce, keepAtEnd, keepInView, markdownOf, shownMessage } from "./messages.js";

const THREADS_AT_ONCE = 30;

export async function chat(root, { id: thread, place }, signal) {
  const path = url`/api/chat/threads/${thread}`;
  const threads = h("nav.threads", { "aria-label": "Threads" });
  const log = h(".messages", { role: "log" });
  const [top, pending, stop] = [h(".centre"), h(".messages"), h("span")];
  const scroller = h(".scroller", { tabindex: 0 }, top, log, pending);
  const cards = approvalCards();
  const elements = drawnOnce((said) => shownMessage(said, () => say("/retry"), why(said)));
  let record = { messages: [] };
  let state = { progress: [] };
  let approvals = [];
  let problem;

  async function say(text, agent = null) {
    const sent = await post("/api/chat", { text, thread: thread || null, agent });
    scroller.scrollTop = scroller.scrollHeight;
    if (!signal.aborted) location.hash = toThread(sent.thread);
  }

  /** The latest page, joined to the earlier ones that have been asked for. */
  async function read() {
    const page = await get(`${path}/messages`);
    const overlap = record.messages.findIndex((said) => said.key === page.messages[0]?.key);
    const isJoined = page.earlier && overlap > 0;
    const messages = [...(isJoined ? record.messages.slice(0, overlap) : []), ...page.messages];
    record = { ...page, messages, earlier: isJoined ? record.earlier : page.earlier };
    while (record.earlier > place.earliest) await readEarlier();
  }

  async function readEarlier() {
    const page = await get(`${path}/messages`, { before: record.earlier });
    const known = new Set(record.messages.map((said) => said.key));
    const messages = [...page.messages.filter((said) => !known.has(said.key)), ...record.messages];
    record = { ...record, messages, earlier: page.earlier };
  }

  async function showEarlier() {
    await readEarlier();
    place.earliest = record.earlier ?? 0;
    await draw(keepInView);
  }

  async function draw(keepPlace) {
    const [{ messages, earlier }, { busy, progress }] = [record, state];
    // A quick turn shows no progress of its own.
    const working = busy && !progress.length ? ["⏳ Working"] : progress;
    await Promise.all([prepare([...messages.flatMap(markdownOf), ...working]), prepareCards(approvals), calm()]);
    // `/retry` takes the latest turn that didn't finish, so only that one gets the button.
    const latest = !busy && messages.findLast((said) => said.retryable);
    keepPlace(scroller, () => {
      fill(top, earlier && action("", "earlier", "Show earlier", showEarlier));
      fill(log, elements(messages.map((said) => ({ ...said, retryable: said === latest }))));
      fill(
        pending,
        cards(approvals),
        working.map((text) => h(".progress", null, markdown(text))),
        problem && h("p.problem", null, problem),
        !thread && empty("Start a thread", "It runs beside the others, and knows what they have finished."),
      );
    });
    fill(stop, busy && action("", "stop", "Stop", () => say("/stop")));
  }

  async function listThreads() {
    const offsets = Array.from({ length: place.lists ?? 1 }, (_, index) => index * THREADS_AT_ONCE);
    const lists = await Promise.all(
      offsets.map((offset) => get("/api/chat/threads", { offset, limit: THREADS_AT_ONCE + 1 })),
    );
    const showMore = () => {
      place.lists = lists.length + 1;
      return listThreads();
    };
    fill(
      threads,
      lists.flatMap((list) => list.slice(0, THREADS_AT_ONCE)).map((one) => threadLink(one, one.name === thread)),
      lists.at(-1).length > THREADS_AT_ONCE && action(".quiet", "more", "Show more", showMore),
    );
  }

  const { agents } = await get("/api/status");
  if (signal.aborted) return;
  const writing = composer(thread, agents, stop, say);
  const newThread = h("a.button", { href: "#/chat" }, "New thread");
  root.classList.add("tall");
  root.append(
    h(".banner", null, heading("Chat", null, newThread)),
    h(".chat", null, threads, h(".pane", null, scroller, writing.element)),
  );
  root.querySelector("textarea").focus();

  if (thread) {
    // The stream says when to read the record again, and brings the progress, which isn't stored.
    follow(`${path}/events`, signal, {
      onEvent(update, first) {
        const hasNews = first || update.messages.length || update.busy !== state.busy;
        [state, problem] = [update, null];
        if (hasNews) noteChange();
        else draw(keepAtEnd).catch(console.warn);
      },
      onLoss(error) {
        [state, problem] = [{ progress: [] }, error instanceof Refusal && error.message];
        draw(keepAtEnd).catch(console.warn);
      },
    });
  }
  await keepFresh(signal, async () => {
    const [open] = await Promise.all([get("/api/approvals"), listThreads(), thread && read()]);
    approvals = open.filter((one) => one.address === record.address);
    writing.showAgent(record.agent);
    await draw(keepAtEnd);
  });
}

const why = ({ kind, turn }) => kind === "request" && turn && h("a", { href: toTurn(turn) }, "Why?");

function threadLink({ name, title }, here) {
  const props = { href: toThread(name), "data-key": name, "aria-current": here && "page" };
  return h("a.clip", props, title || name);
}

/** What is typed and picked, but not yet sent, is kept in the browser for each thread. */
function composer(thread, agents, stop, say) {
  const key = `draft ${thread}`;
  const draft = JSON.parse(localStorage[key] ?? "{}");
  let threadsAgent = "";

  function keep(changes) {
    Object.assign(draft, changes);
    if (draft.text || draft.agent) localStorage[key] = JSON.stringify(draft);
    else localStorage.removeItem(key);
  }

  const box = h("textarea", {
    name: "text",
    rows: 1,
    required: true,
    "aria-label": "Message",
    placeholder: thread ? "Reply, or type /help" : "Ask for something",
    oninput: () => keep({ text: box.value }),
    onkeydown(event) {
      // An input method uses Enter to finish a syllable.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      box.form.requestSubmit();
    },
  });
  box.value = draft.text ?? "";

  const options = [...(thread ? [] : [["", "Default agent"]]), ...agents.map((name) => [name, name])];
  const onchange = () => keep({ agent: picker.value === threadsAgent ? "" : picker.value });
  const picker = choice("agent", options, { "aria-label": "Agent", onchange });

  function showAgent(agent = "") {
    threadsAgent = agent;
    if (draft.agent === agent || !agents.includes(draft.agent)) keep({ agent: "" });
    picker.value = draft.agent || agent;
  }

  async function send({ text }) {
    if (!text) return;
    const typed = box.value;
    await say(typed, draft.agent || null);
    // Whatever was typed meanwhile begins the next message.
    box.value = box.value.replace(typed, "");
    keep({ text: box.value, agent: thread && draft.agent });
  }
  const buttons = h(".buttons", null, agents.length > 1 && picker, stop, h("button.primary", null, "Send"));
  return { element: form(".composer", send, box, buttons), showAgent };
}
