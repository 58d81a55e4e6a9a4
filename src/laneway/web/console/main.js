// The frame around every view: the address bar, the masthead and the keyboard.

import { get, Refusal, signIn, signOut } from "./api.js";
import { keepFresh, watchGateway } from "./changes.js";
import { h } from "./dom.js";
import { current, toSearch } from "./links.js";
import { action, empty, toast } from "./parts.js";
import { drawSidebar, refreshSidebar } from "./sidebar.js";
import { chat } from "./views/chat.js";
import { notes, permissions } from "./views/kept.js";
import { live } from "./views/live.js";
import { isAtEnd } from "./views/messages.js";
import { pairing } from "./views/pairing.js";
import { projects } from "./views/projects.js";
import { route } from "./views/route.js";
import { schedules } from "./views/schedules.js";
import { search } from "./views/search.js";
import { setup } from "./views/setup.js";
import { transcript } from "./views/transcript.js";
import { usage } from "./views/usage.js";
import { turn, why } from "./views/why.js";

const PAGES = { chat, notes, pairing, permissions, projects, route, schedules, search, setup, usage, why };
const VIEWS = new Map(Object.entries({ ...PAGES, sessions: transcript, turns: turn }));
const element = (selector) => document.querySelector(selector);
const [main, menu, searchForm] = ["main", "#menu", "#search"].map(element);
// Where the reader was on each page that Back and Forward lead to.
const places = new Map();
let viewLifetime, place, hasFailed;

async function show() {
  if (location.hash.startsWith("#ticket=")) return signIn();
  if (viewLifetime) main.focus();
  viewLifetime?.abort();
  const lifetime = new AbortController();
  viewLifetime = lifetime;
  const here = changePlace();
  hasFailed = false;
  const root = h(".view");
  main.replaceChildren(root);
  main.scrollTop = 0;
  openMenu(false);
  try {
    const shown = { ...current(), place: here };
    drawSidebar();
    await (VIEWS.get(shown.page) ?? live)(root, shown, lifetime.signal);
    if (!lifetime.signal.aborted && here.top !== undefined) scrolling().scrollTop = here.top;
  } catch (error) {
    if (lifetime.signal.aborted) return;
    lifetime.abort();
    hasFailed = true;
    root.className = "view";
    root.replaceChildren(empty("This can't be shown", error.message, action("", "retry", "Retry", show)));
  }
}

const scrolling = () => element("main .scroller") ?? main;

/** Note how far the last page was scrolled, and give what is remembered of the new one. */
function changePlace() {
  if (place && !hasFailed) {
    const area = scrolling();
    place.top = area !== main && isAtEnd(area) ? 1e9 : area.scrollTop;
  }
  if (!history.state) history.replaceState(Math.random(), "");
  if (!places.has(history.state)) places.set(history.state, {});
  place = places.get(history.state);
  return place;
}

function showConnected(connected, error) {
  const banner = element("#connection");
  if (connected && banner.textContent && hasFailed) show();
  const why = error instanceof Refusal ? error.message : "The gateway can't be reached.";
  const text = connected ? "" : `${why} What you see may be out of date. Reconnecting…`;
  if (banner.textContent !== text) banner.textContent = text;
}

const openMenu = (open) => menu.setAttribute("aria-expanded", open);

function setTheme(theme) {
  if (theme) document.documentElement.style.colorScheme = localStorage.theme = theme;
}

menu.onclick = () => openMenu(menu.ariaExpanded !== "true");
for (const button of document.querySelectorAll("#leaving button")) {
  button.onclick = () => signOut(button.value).catch((error) => toast(error.message));
}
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
if ((await get("/api/setup").catch(() => ({}))).needed) {
  element("#to-setup").hidden = false;
  if (!location.hash) history.replaceState(null, "", "#/setup");
}
show();
keepFresh(null, refreshSidebar).catch(console.warn);
watchGateway(showConnected);
// The day's first sums are the slow ones, so the gateway makes them before Usage is opened.
get("/api/usage/people").catch(console.warn);
