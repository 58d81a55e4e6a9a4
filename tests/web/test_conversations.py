"""The console's chat, transcripts, approvals and sign-in, in a browser."""

import pytest
from playwright.async_api import expect

from laneway.web.tickets import login_link
from tests.runtime.publishing import commits, hosted, proposed
from tests.runtime.rig import until
from tests.web.browser import PHONE, browser_page, needs_chromium, sign_in
from tests.web.client import sqlite_only
from tests.web.test_console import button, page, send  # noqa: F401

pytestmark = [needs_chromium, sqlite_only]


async def restart(rig, **options):
    await rig.restart(server={"listen": rig.url.removeprefix("http://")}, **options)


async def test_a_thread_keeps_its_ending_its_agent_and_its_draft(rig, api):
    await rig.start(agents={"coder": rig.agent(), "critic": rig.agent()})
    await api.post("/api/chat", text="hello", thread="other", wait=True)
    async with browser_page(rig.url) as page:  # noqa: F811
        await sign_in(page, rig.url, api.token)
        await page.goto("/#/chat")
        await page.get_by_label("Agent").select_option("critic")
        await send(page, f"do: say Deployed to ; wait {rig.folder / 'gate'} ; say  staging")
        await expect(page.locator(".progress")).to_contain_text("Deployed to")
        await button(page, "Stop").click()
        await expect(button(page, "Retry")).to_be_visible()
        await page.get_by_label("Message", exact=True).fill("half a thought")

        await restart(rig)
        await page.reload()
        await expect(page.locator("[data-kind=failure]")).to_contain_text("Stopped by operator.")
        await expect(page.get_by_text("Unfinished, and not posted")).to_be_visible()
        await expect(page.locator("[data-kind=answer]")).to_have_count(0)
        await expect(page.get_by_label("Message", exact=True)).to_have_value("half a thought")
        rig.release("gate")
        await button(page, "Retry").click()
        await expect(page.locator("[data-kind=answer]")).to_have_count(1)
        await send(page, "again")
        named = page.locator("[data-kind=answer] header strong")
        await expect(named).to_have_text(["critic", "critic"])
        await expect(button(page, "Retry")).to_have_count(0)

        await page.goto("/#/chat/other")
        await expect(page.get_by_label("Agent")).to_have_value("coder")
        await send(page, "more")
        await expect(named).to_have_text(["coder", "coder"])


async def test_a_login_link_works_once_and_a_login_can_be_ended(rig, api):
    await rig.start()
    link = login_link(rig.url, api.token)
    async with browser_page(rig.url) as page:  # noqa: F811
        await page.goto(link)
        await expect(page.get_by_role("heading", name="Live")).to_be_visible()
        assert api.token not in await page.evaluate("JSON.stringify(localStorage)")
        await restart(rig)
        other = await page.context.browser.new_page()
        await other.goto(link)
        await expect(other.get_by_role("alert")).to_contain_text("That link has been used")

        token, listen = api.token, rig.url.removeprefix("http://")
        await rig.stop()
        await other.get_by_label("Token").fill(token)
        await other.keyboard.press("Enter")
        await expect(other.get_by_role("alert")).to_contain_text("can't be reached")
        await rig.start(server={"listen": listen})
        await expect(other.get_by_role("heading", name="Live")).to_be_visible()

        login = await other.evaluate("localStorage.login")
        await button(other, "Sign out").click()
        await expect(other.get_by_label("Token")).to_be_visible()
        assert await api.status("GET", "/api/status", authorization=f"Bearer {login}") == 401
        await page.reload()
        await button(page, "Sign out everywhere").click()
        await expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.parametrize("page", [PHONE], indirect=True)
async def test_a_second_tap_on_allow_allows_nothing_else(rig, api, page):  # noqa: F811
    first = await rig.say("do: ask execute make test")
    await api.until("/api/approvals")
    await rig.say("do: ask execute make deploy", chat="C2", by="bob")
    cards = page.locator(".approval")
    await expect(cards.locator("> a")).to_contain_text(["C1 · ann: do: ask", "C2 · bob: do: ask"])
    allow = button(page, "Allow").first
    await allow.scroll_into_view_if_needed()
    before, spot = await cards.last.bounding_box(), await allow.bounding_box()

    await page.touchscreen.tap(spot["x"] + 20, spot["y"] + 10)
    await rig.settle(first)
    await expect(page.locator(".lane .pill", has_text="answered")).to_be_attached()
    await page.touchscreen.tap(spot["x"] + 20, spot["y"] + 10)
    await expect(cards.first).to_contain_text("You chose: Allow")
    assert await cards.last.bounding_box() == before
    assert [one["detail"] for one in await api.get("/api/approvals")] == ["make deploy"]


async def test_a_page_that_was_opened_in_an_outage_recovers_by_itself(rig, page):  # noqa: F811
    listen = rig.url.removeprefix("http://")
    await rig.stop()
    await expect(page.locator("#connection")).to_contain_text("The gateway can't be reached.")
    clock = "import('/console/changes.js').then((changes) => changes.now())"
    stood_at = await page.evaluate(clock)
    await page.get_by_role("link", name="Chat", exact=True).click()
    await expect(button(page, "Retry")).to_be_visible()
    assert await page.evaluate(clock) == stood_at

    await rig.start(server={"listen": listen})
    await expect(page.get_by_text("Start a thread")).to_be_visible()
    await expect(page.locator("#connection")).to_be_empty()
    await send(page, "back again")


async def test_a_hit_is_marked_in_view_and_back_keeps_the_place(rig, page):  # noqa: F811
    root = await rig.ask("hay")
    for number in range(55):
        long = "\n\n".join(["straw"] * 60 + ["the needle"] + ["straw"] * 60)
        await rig.ask(long if number == 20 else f"hay {number}", root)
    await page.goto("/#/search?q=needle")
    await page.locator(".hit").click()
    await expect(page.locator(".found mark").first).to_be_in_viewport()
    await expect(page.locator("article")).to_have_count(20)
    await button(page, "Show later").click()
    await expect(page.locator("article").last).to_contain_text("echo: hay 54")
    await button(page, "Show earlier").click()
    await expect(page.locator("article")).to_have_count(56)

    third = page.locator("article").nth(2)
    await third.get_by_role("link", name="Why?").click()
    await expect(page.get_by_role("heading", name="Turn 3")).to_be_visible()
    await page.go_back()
    await expect(third).to_be_in_viewport()
    await expect(third).to_contain_text("hay 1")

    await page.goto("/#/search?q=hay")
    await button(page, "Show more").click()
    await expect(page.locator(".hit")).to_have_count(55)
    await page.locator(".hit").last.click()
    await expect(page.locator(".found")).to_be_in_viewport()
    await page.go_back()
    await expect(page.locator(".hit").nth(54)).to_be_in_viewport()

    failed = await rig.ask("do: error No disk", chat="C2")
    await page.goto("/#/sessions/agent:coder:discord:work:chat:C2")
    await button(page, "Retry").click()
    await until(lambda: len(rig.texts(failed)) == 2)


async def test_a_threads_page_has_its_questions_its_diff_and_its_pull_request(rig, api, tmp_path):
    async def link_to(address, message_id):
        return f"https://chat.example/{address.chat}/{message_id}"

    rig.room.link_to = link_to
    async with hosted(tmp_path) as github:
        await rig.start(**github.settings)
        thread = await proposed(rig)
        tip = github.tip(github.pulls[0]["head"]["ref"])
        github.finish_job(tip, "lint", "success")
        github.set_status(tip, "deploy", "pending", "Waiting")
        steps = f"do: {commits('More')} ; ask execute make deploy ; wait {rig.folder / 'never'}"
        asking = await rig.say(steps, thread)
        async with browser_page(rig.url) as page:
            await sign_in(page, rig.url, api.token)
            await page.locator(".approval > a").click()
            back = page.get_by_role("link", name="Open in Discord")
            await expect(back).to_have_attribute("href", f"https://chat.example/C1/{asking.id}")
            await button(page, "Allow").click()
            await expect(page.locator("[data-kind=question]")).to_contain_text("Allowed by")
            await expect(page.locator(".pulls p")).to_contain_text("ann/fix-login#1 Fix loginopen")
            await expect(page.locator(".pulls li")).to_have_text(["passedlint", "pendingdeploy"])
            await page.get_by_text("Changes", exact=True).click()
            added = page.locator("[data-change=added]")
            await expect(added).to_have_text(["+Fix login", "+More"])
            await expect(added.first).to_have_css("color", "rgb(18, 117, 75)")
