// The frame around every view: the address bar, the masthead and the keyboard.

import { signIn } from "./api.js";
import { keepFresh, watchGateway } from "./changes.js";
import { h } from "./dom.js";
import { current, toSearch } from "./links.js";
import { empty } from "./parts.js";
import { drawSidebar, refreshSidebar } from "./sidebar.js";
import { chat } from "./views/chat.js";
import { live } from "./views/live.js";
import { pairing } from "./views/pairing.js";
import { route } from "./views/route.js";
import { schedules } from "./views/schedules.js";
import { search } from "./views/search.js";
import { transcript } from "./views/transcript.js";
import { usage } from "./views/usage.js";
import { why } from "./views/why.js";

const VIEWS = new Map(
  Object.entries({ chat, pairing, route, schedules, search, usage, sessions: transcript, turns: why }),
);
const element = (selector) => document.querySelector(selector);
const [main, menu, searchForm] = ["main", "#menu", "#search"].map(element);
let viewLifetime;

async function show() {
  if (location.hash.startsWith("#ticket=")) return signIn();
  if (viewLifetime) main.focus();
  viewLifetime?.abort();
  viewLifetime = new AbortController();
  const root = h(".view");
  main.replaceChildren(root);
  main.scrollTop = 0;
  openMenu(false);
  try {
    const shown = current();
    drawSidebar();
    await (VIEWS.get(shown.page) ?? live)(root, shown, viewLifetime.signal);
  } catch (error) {
    root.replaceChildren(empty("This can't be shown", error.message));
  }
}

const openMenu = (open) => menu.setAttribute("aria-expanded", open);

function setTheme(theme) {
  if (theme) document.documentElement.style.colorScheme = localStorage.theme = theme;
}

menu.onclick = () => openMenu(menu.ariaExpanded !== "true");
element("#skip").onclick = () => main.focus();
element("#sidebar").onclick = (event) => void (event.target.closest("a") && openMenu(false));
element("#theme").onclick = () => {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((localStorage.theme ?? preferred) === "dark" ? "light" : "dark");
};
searchForm.onsubmit = (event) => {
  event.preventDefault();
  location.hash = toSearch(searchForm.q.value);
};
addEventListener("keydown", (event) => {
  if (event.key === "Escape") openMenu(false);
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    openMenu(true);
    searchForm.q.focus();
  }
});
addEventListener("hashchange", show);

setTheme(localStorage.theme);
show();
keepFresh(null, refreshSidebar).catch(console.warn);
watchGateway((connected) => {
  element("#connection").textContent = connected ? "" : "Reconnecting…";
});
