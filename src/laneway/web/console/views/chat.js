// Talking to the agents: the terminal's main channel, a thread at a time.

import { Refusal, follow, get, post, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { toThread } from "../links.js";
import { markdown } from "../markdown.js";
import { action, choice, empty, form, heading } from "../parts.js";
import { approvalCard } from "./approvals.js";
import { keepAtEnd, message } from "./messages.js";

const SPEAKERS = { answer: "agent", notice: "laneway", failure: "laneway" };
const drafts = new Map();
let chosenAgent = "";

export async function chat(root, { id: thread }, signal) {
  const threads = h("nav.threads", { "aria-label": "Threads" });
  const log = h(".messages", { role: "log" });
  const [pending, stop] = [h(".messages"), h("span")];
  const scroller = h(".scroller", null, log, pending);
  let state = { progress: [] };
  let approvals = [];
  let problem;

  async function say(text) {
    const sent = await post("/api/chat", { text, thread: thread || null, agent: chosenAgent || null });
    scroller.scrollTop = scroller.scrollHeight;
    if (!signal.aborted) location.hash = toThread(sent.thread);
  }

  function draw(change) {
    keepAtEnd(scroller, () => {
      change?.();
      // A quick turn shows no progress of its own.
      const progress = state.busy && !state.progress.length ? ["⏳ Working"] : state.progress;
      fill(
        pending,
        progress.map((text) => h(".progress", null, markdown(text))),
        approvals.filter((one) => one.address === state.address).map(approvalCard),
        problem && h("p.problem", null, problem),
        !thread && empty("Start a thread", "It runs beside the others, and knows what they have finished."),
      );
    });
    fill(stop, state.busy && action("", "stop", "Stop", () => say("/stop")));
  }

  const { agents } = await get("/api/status");
  if (signal.aborted) return;
  const newThread = h("a.button", { href: "#/chat" }, "New thread");
  const pane = h(".pane", null, scroller, composer(thread, agents, stop, say));
  root.classList.add("tall");
  root.append(h(".banner", null, heading("Chat", null, newThread)), h(".chat", null, threads, pane));
  root.querySelector("textarea").focus();

  if (thread) {
    follow(url`/api/chat/threads/${thread}/events`, signal, {
      onEvent(update, first) {
        [state, problem] = [update, null];
        draw(() => {
          if (first) log.replaceChildren();
          for (const { kind, speaker, text } of update.messages) {
            log.append(message(kind, speaker ?? SPEAKERS[kind], text));
          }
        });
      },
      onLoss(error) {
        problem = error instanceof Refusal && error.message;
        draw();
      },
    });
  }
  await keepFresh(signal, async () => {
    let latest;
    [latest, approvals] = await Promise.all([get("/api/chat/threads"), get("/api/approvals")]);
    fill(threads, latest.map((one) => threadLink(one, one.name === thread)));
    draw();
  });
}

function threadLink({ name, title }, here) {
  const props = { href: toThread(name), "data-key": name, "aria-current": here && "page" };
  return h("a.clip", props, title || name);
}

function composer(thread, agents, stop, say) {
  const box = h("textarea", {
    name: "text",
    rows: 1,
    required: true,
    "aria-label": "Message",
    placeholder: thread ? "Reply, or type /help" : "Ask for something",
    oninput: () => drafts.set(thread, box.value),
    onkeydown(event) {
      // An input method uses Enter to finish a syllable.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      box.form.requestSubmit();
    },
  });
  box.value = drafts.get(thread) ?? "";

  const options = [["", "Default agent"], ...agents.map((name) => [name, name])];
  const onchange = () => (chosenAgent = picker.value);
  const picker = choice("agent", options, { "aria-label": "Agent", onchange });
  picker.value = chosenAgent;

  async function send({ text }) {
    if (!text) return;
    const typed = box.value;
    await say(typed);
    // Whatever was typed meanwhile begins the next message.
    box.value = box.value.replace(typed, "");
    drafts.set(thread, box.value);
  }
  const buttons = h(".buttons", null, agents.length > 1 && picker, stop, h("button.primary", null, "Send"));
  return form(".composer", send, box, buttons);
}
