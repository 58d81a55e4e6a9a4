"""The console's pages for operators, in a real Chromium."""

import re
import time
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.async_api import expect

from laneway.domain.conversation import Address
from laneway.domain.timetable import Timetable
from laneway.store import tables
from laneway.store.chats import pairing
from laneway.store.work import hosts, schedules
from laneway.store.work.schedules import Schedule
from laneway.web.tickets import login_link
from tests.runtime.rig import until
from tests.standins.telegram import TelegramStandIn
from tests.support.repositories import make_repository
from tests.support.served import Served
from tests.web.browser import PHONE, browser_page, needs_chromium, sign_in
from tests.web.client import sqlite_only
from tests.web.test_console import HOSTILE, SESSION, button

pytestmark = [needs_chromium, sqlite_only]

AXE = Path(__file__).resolve().parents[2] / ".tools/axe/node_modules/axe-core/axe.min.js"


@pytest.fixture(autouse=True)
def names_come_quickly(rig, monkeypatch):
    async def chat_name(chat):
        return {"C1": "général", "C2": HOSTILE}.get(chat)

    rig.room.chat_name = chat_name
    monkeypatch.setattr("laneway.runtime.inbound.naming._BETWEEN_ROUNDS", 0.01)
    monkeypatch.setattr("laneway.web.api.gateway._LONGEST_SILENCE", 0.8)


@pytest.fixture
async def page(rig, api, request):
    app = make_repository(rig.folder / "app")
    await rig.start(projects={"app": {"path": str(app)}})
    async with browser_page(rig.url, **getattr(request, "param", {})) as page:
        await sign_in(page, rig.url, api.token)
        yield page


def row(page, text):
    return page.locator("tbody tr", has_text=text)


def add_people(tx, count):
    """Each has an older session, and has used one token today."""
    for n in range(count):
        key, used = f"agent:coder:discord:work:direct:p{n}", {"tokens": 1, "cost": 0.01}
        totals = {"scope": "main", "lanes": 1, "turns": 1, "last_active": float(n + 1)}
        tx.run(tables.sessions.insert(), totals, key=key, agent="coder")
        day = time.strftime("%Y-%m-%d")
        tx.run(tables.usage.insert(), used, day=day, agent="coder", owner=f"discord:p{n}")


async def test_people_and_chats_are_found_by_name_and_no_list_ends_in_silence(rig, page):
    await rig.ask("do: usage 90 10 1 ; say hello", sender_name="Ann Park")
    await rig.ask("hello", chat="dm", sender_name="Ann Park")
    await rig.ask("hello", chat="C2")
    await rig.db.write(add_people, 200)
    titles, box = page.locator(".session strong"), page.get_by_label("Filter sessions")
    await expect(titles).to_contain_text([f"#{HOSTILE}", "@Ann Park", "#général"])
    await expect(page.locator(".lane").last).to_contain_text("#général")

    await page.locator("#sessions").get_by_role("button", name="Show more").click()
    await expect(titles).to_have_count(50)
    # As a command would, with no word to the gateway.
    gone = tables.sessions.delete().where(tables.sessions.c.key.endswith(":p160"))
    await expect(titles.filter(has_text="p160")).to_have_count(1)
    await rig.db.write(lambda tx: tx.run(gone).rowcount)
    await expect(titles.filter(has_text="p160")).to_have_count(0)
    await expect(titles).to_have_count(50)

    for typed, found in (("GÉNÉ", ["#général"]), ("ann p", ["@Ann Park"]), ("p199", ["@ p199"])):
        await box.fill(typed)
        await expect(titles).to_have_text(found)

    crowded = """async () => {
        const { timeline } = await import("/console/views/timeline.js");
        const [{ ended_at, ...turn }] = await (await import("/console/api.js")).get("/api/turns");
        const turns = Array.from({ length: 100 }, (_, id) => ({ ...turn, id, lane: `lane:${id}` }));
        return timeline(turns, 600).textContent;
    }"""
    assert "And 40 more lanes.This draws the latest 100 turns" in await page.evaluate(crowded)

    await page.goto("/#/usage")
    await expect(row(page, "@Ann Park")).to_contain_text("100")
    await expect(row(page, "Everyone else")).to_contain_text("181$1.81")
    await page.locator("main").get_by_role("button", name="Show more").click()
    await expect(row(page, "Everyone else")).to_contain_text("101$1.01")

    await page.goto("/#/route")
    await page.get_by_label("Sender").fill("ann park ")
    await page.get_by_label("Channel").fill("#général")
    await page.keyboard.press("Enter")
    await expect(page.locator("dl")).to_contain_text(f"#général {SESSION}")
    await expect(page.locator("dl")).to_contain_text("ann may use the agents")
    await page.get_by_label("Channel").fill("#unheard-of")
    await page.keyboard.press("Enter")
    await expect(page.locator("main .problem")).to_contain_text("Send the bot `!whoami`")


async def test_a_message_that_got_no_turn_is_listed_and_explained_by_its_link(rig, page):
    await page.get_by_role("link", name="Why?").click()
    await expect(page.get_by_text("No message was ignored")).to_be_visible()
    await rig.say("just talking", mentions_bot=False, sender_name="Ann")
    stranger = await rig.say("hello", by="eve", chat="77", heard=False, sender_name="Eve")
    await rig.room.inbox.receive(replace(stranger, id="88"))
    await expect(row(page, "@Ann")).to_contain_text("#général")
    await expect(row(page, "@Ann")).to_contain_text("wasn't addressed to the bot")
    await expect(row(page, "@Eve")).to_contain_text("not allowed by account work")

    for subject, place, text in (
        (" https://discord.com/channels/1/77/88 ", "dl", "it was ignored, so it made no turn"),
        ("https://discord.com/channels/1/77/89", ".problem:visible", "never passed it on"),
        ("what?", ".problem:visible", "Give a turn's id, or the link"),
    ):
        await page.get_by_label("A message's link").fill(subject)
        await page.keyboard.press("Enter")
        await expect(page.locator(f"main {place}")).to_contain_text(text)

    await page.goto("/#/pairing")
    code = await rig.db.write(pairing.request, "work", "eve", "Eve")
    await expect(button(page, "Accept")).to_be_visible()
    await rig.db.write(pairing.accept, code)
    await expect(button(page, "Revoke")).to_be_visible()


@pytest.mark.parametrize("page", [{"timezone_id": "Pacific/Chatham"}], indirect=True)
async def test_a_schedule_shows_why_it_failed_and_is_paused_and_run(rig, api, page):
    once = Timetable(at=rig.db.clock())
    at = Address("discord", "work", "C1")
    await page.goto("/#/schedules")
    await rig.db.write(schedules.add, Schedule("once", "cli", "", "do: error broken", at, once))
    rig.gateway.schedules.wake()
    await expect(row(page, "once")).to_contain_text(re.compile("Over.*failed.*broken"))
    await expect(row(page, "once")).to_contain_text("#général")

    for label, text in (("Name", "daily"), ("Prompt", "p"), ("When", "0 9 * * *")):
        await page.get_by_label(label).fill(text)
    await page.get_by_label("Posts to").fill("discord:work:#general")
    await button(page, "Add").click()
    await expect(page.locator("form .problem")).to_contain_text("Send the bot `!whoami`")
    await page.get_by_label("Posts to").fill(" discord:work:C1 ")
    await button(page, "Add").click()
    daily = row(page, "daily")
    # Nine o'clock for the gateway, whatever the browser's own zone is.
    await expect(daily).to_contain_text(re.compile(r"Next: .*\b9:00\sAM \w+"))
    assert (await rig.db.read(schedules.find, "daily")).address == at

    await button(daily, "Pause").click()
    await expect(daily).to_contain_text("Paused")
    await button(daily, "Run now").click()
    await expect(daily.locator(".pill")).to_have_text("answered")
    await button(daily, "Resume").click()
    await expect(daily).to_contain_text("Next: ")


async def leave_things(rig):
    root = await rig.ask("do: usage 1234567 890123 12.5 ; say needle", sender_name="Ann Park")
    await rig.ask("!remember We deploy on Tuesdays", root, sender_name="Ann Park")
    await rig.say("do: ask execute pytest", root, sender_name="Ann Park")
    (question,) = await until(lambda: rig.posts(root, "question"))
    await rig.press(question, question.post.buttons[1].label)
    await rig.settle(root)
    await rig.db.write(hosts.add, "coder", hosts.EVERYWHERE, ["docs.example.com"])
    return root


async def test_what_is_kept_is_listed_and_withdrawn(rig, page):
    root = await leave_things(rig)
    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("link", name="Notes").click()
    await expect(row(page, "Tuesdays")).to_contain_text("#général")
    await button(page, "Remove").click()
    await expect(page.get_by_text("There are no notes")).to_be_visible()
    assert "no notes here" in await rig.reply_to("!memory", root)

    await page.get_by_role("link", name="Permissions").click()
    await expect(row(page, "pytest")).to_contain_text(re.compile("#général.*@Ann Park"))
    for text in ("pytest", "docs.example.com"):
        await button(row(page, text), "Withdraw").click()
        await expect(row(page, text)).to_have_count(0)
    assert "Nothing has been granted" in await rig.reply_to("!grants", root)

    await page.get_by_role("link", name="Projects").click()
    await expect(row(page, "checked out")).to_contain_text(re.compile(r"#général.*\d kB"))
    await button(page, "Release").click()
    await expect(row(page, "checked out")).to_have_count(0)


TOO_WIDE = """() => [...document.querySelectorAll("html, main, .scroller, .card")]
    .some((part) => part.scrollWidth > part.clientWidth + 1)"""
SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""
NOTE_CONTROLS = """() => {
    const all = document.querySelectorAll("main :is([href], button, input, select, textarea)");
    const usable = (one) => one.checkVisibility() && !one.matches(".bar, :disabled");
    window.unreached = new Set([...all].filter(usable));
    addEventListener("focusin", ({ target }) => unreached.delete(target));
    return unreached.size;
}"""


async def faults_of(page):
    """What is too wide, what axe-core finds serious, and what Tab doesn't reach."""
    await page.evaluate(AXE.read_text())
    faults = await page.evaluate(SERIOUS) + ["too wide"] * await page.evaluate(TOO_WIDE)
    await page.locator("main").focus()
    count = await page.evaluate(NOTE_CONTROLS)
    for _ in range(count + 5):
        await page.keyboard.press("Tab")
    return faults + await page.evaluate("[...unreached].map((one) => one.outerHTML)")


@pytest.mark.skipif(not AXE.exists(), reason="needs `make tools`")
@pytest.mark.parametrize("page", [PHONE | {"color_scheme": "dark"}, {}], indirect=True)
async def test_every_page_is_accessible(rig, api, page):
    await leave_things(rig)
    await rig.ask("hello", by="eve", chat="dm", sender_name="y" * 300)
    await api.post(
        "/api/schedules", 201, name="n", to="discord:work:C1", prompt="do: error x", every="1h"
    )
    await api.post("/api/schedules/n/run", 204)
    await api.until("/api/schedules", lambda page: page["schedules"][0]["last_run"])
    thread = (await api.post("/api/chat", text="do: say **so** `far` ; ask execute make"))["thread"]
    await api.until("/api/approvals")
    paths = ["", f"chat/{thread}", f"sessions/{SESSION}", "turns/1", "search?q=needle", "why"]
    paths += ["route", "pairing", "schedules", "usage", "projects", "notes", "permissions"]
    faults = {}
    for path in paths:
        await page.goto(f"/#/{path}")
        await expect(page.locator("main :is(.card, .approval):visible").first).to_be_visible()
        faults[path] = await faults_of(page)
    assert {path: found for path, found in faults.items() if found} == {}


class Unconfigured(Served):
    def __init__(self, folder):
        super().__init__(folder, {"state_dir": "home/.local/state/laneway"})
        del self.env["LANEWAY_CONFIG"]

    def write_config(self):
        pass


async def test_with_no_config_the_first_page_leads_to_a_bot_and_a_project(tmp_path):
    app = make_repository(tmp_path / "app")
    config = tmp_path / "home/.config/laneway/laneway.toml"
    async with (
        TelegramStandIn() as telegram,
        Unconfigured(tmp_path) as served,
        browser_page(served.url, **PHONE, color_scheme="dark") as page,
    ):
        bot, user = telegram.add_bot("home"), telegram.user(1)
        await page.goto(login_link(served.url, served.headers["Authorization"].split()[1]))
        await page.get_by_label("Repository's URL").fill(str(app))
        await page.get_by_label("Where will you chat?").select_option("telegram")
        await page.get_by_label("API address").fill(bot.config["api_url"])
        await page.get_by_label("TELEGRAM_BOT_TOKEN").fill("1:wrong")
        await button(page, "Check and start").click()
        await expect(page.locator(".findings")).to_contain_text("the bot can't log in")
        assert not config.exists()
        assert not AXE.exists() or await faults_of(page) == []

        await page.get_by_label("TELEGRAM_BOT_TOKEN").fill(bot.config["token"])
        await button(page, "Check and start").click()
        await expect(page.locator(".findings")).to_contain_text("The bot telegram: connected")
        chat = telegram.direct(bot, user)
        await telegram.say(bot, chat, user, "hello")
        told = await telegram.post_with("laneway pair")
        await page.get_by_label("The code").fill(re.search(r"pair (\w{8})", told.text)[1])
        await button(page, "Pair").click()
        await expect(page.get_by_text("You are paired")).to_be_visible()
        await telegram.say(bot, chat, user, "!project")
        await telegram.post_with("app")

    written = tomllib.loads(config.read_text())
    assert written["projects"] == {"app": {"path": str(app)}}
    assert written["accounts"]["telegram"]["admins"] == [user]
    assert bot.config["token"] not in config.read_text()
    assert bot.config["token"] in config.with_suffix(".env").read_text()
