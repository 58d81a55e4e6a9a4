import pytest
from playwright.async_api import expect

from laneway.config.platforms import LABELS
from laneway.web.tickets import login_link
from tests.runtime.rig import until
from tests.runtime.test_dialogue import PLANS, SIZE, form
from tests.web.browser import PHONE, browser_page, needs_chromium, sign_in
from tests.web.client import sqlite_only

pytestmark = [needs_chromium, sqlite_only]

SESSION = "agent:coder:discord:work:chat:C1"
PAGES = ("", "chat", "route", "pairing", "schedules", "usage", "turns/1", "search?q=needle")
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
async def page(rig, api, request):
    await rig.start(turns={"max_concurrent": 1, "progress": "verbose"})
    async with browser_page(rig.url, **getattr(request, "param", {})) as page:
        await sign_in(page, rig.url, api.token)
        yield page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def send(page, text):
    box = page.get_by_label("Message", exact=True)
    await box.fill(text)
    await box.press("Enter")
    await expect(page.get_by_role("log")).to_contain_text(text)
    await expect(box).to_have_value("")


async def test_signing_in_leaves_no_secret_in_any_address(rig, api):
    await rig.start()
    link = login_link(rig.url, api.token)
    async with browser_page(rig.url) as page:
        sent = []
        page.on("request", lambda one: sent.append(one.url + one.headers.get("referer", "")))
        await page.goto(link)
        await expect(page.get_by_role("heading", name="Live")).to_be_visible()
        assert page.url == f"{rig.url}/"
        assert not [text for text in sent if api.token in text]

        await page.evaluate("localStorage.clear()")
        await page.goto(link)
        await expect(page.get_by_role("alert")).to_have_text(
            "That link has been used, or is too old."
        )
        await page.get_by_label("Token").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("isn't this gateway's token")
        await page.get_by_label("Token").fill(api.token)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("heading", name="Live")).to_be_visible()


async def test_the_timeline_follows_turns_and_stops_one(rig, page):
    await expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    held = await rig.hold("gate")
    await rig.say("the next one", chat="C2")
    await expect(page.locator(".lane .pill")).to_have_text(["running", "queued"])
    await expect(page.locator(".figure").first).to_contain_text("1 of 1 slot")
    await expect(page.locator("#sessions .lanes a")).to_contain_text(["the next one", "do: wait"])

    await page.get_by_role("button", name="Stop do: wait").click()
    await expect(page.locator(".lane .pill")).to_have_text(["answered", "cancelled"])
    assert "Stopped by the operator." in rig.texts(held)
    await page.get_by_role("link", name="answered").first.click()
    await expect(page.get_by_role("heading", name="Turn 2")).to_be_visible()
    await expect(page.locator("dl")).to_contain_text("for a free slot")


async def test_a_chat_streams_asks_and_keeps_its_threads(rig, page):
    await page.get_by_role("link", name="Chat", exact=True).click()
    await send(page, f"do: say so far ; wait {rig.folder / 'gate'} ; ask execute make deploy")
    await expect(page.locator(".progress")).to_contain_text("so far")
    rig.release("gate")
    await expect(page.locator(".approval")).to_contain_text("make deploy")
    await button(page, "Allow").click()
    await expect(page.locator("[data-kind=answer]")).to_contain_text("allowed")
    await expect(page.locator("[data-kind=question]")).to_contain_text("Allowed by the operator")
    await expect(page.locator(".progress, .approval")).to_have_count(0)

    await page.get_by_role("link", name="New thread").click()
    await expect(page.get_by_text("Start a thread")).to_be_visible()
    await send(page, "another")
    await page.reload()
    await expect(page.locator("[data-kind=answer] .markdown")).to_have_text(["echo: another"])
    await expect(page.locator(".threads a")).to_contain_text(["another", "do: say"])


async def test_a_card_names_a_standing_permission_that_its_button_has_no_room_for(rig, page):
    await rig.say("do: ask execute git tag v2.4.1 && git push origin v2.4.1")
    await expect(button(page, "Always allow what is named above")).to_be_visible()
    await expect(page.locator(".approval")).to_contain_text("“Always” covers exactly `git tag")


async def test_a_sessions_notes_show_as_text(rig, page):
    await rig.ask(f"!remember {HOSTILE}")
    await rig.ask("hello")
    await page.locator(".session > a").click()
    await page.get_by_text("1 note").click()
    await expect(page.locator(".notes .verbatim")).to_have_text(HOSTILE)


async def test_a_transcript_grows_at_both_ends_and_is_searched(rig, page):
    root = await rig.ask("the needle")
    for number in range(30):
        await rig.ask(f"hay {number}", root)
    await page.locator(".session > a").click()
    await expect(page.locator("article")).to_have_count(30)
    await button(page, "Show earlier").click()
    await expect(page.locator("article").first).to_contain_text("the needle")
    await rig.ask("news")
    await expect(page.locator("article").last).to_contain_text("echo: news")
    await expect(page.locator("article")).to_have_count(32)
    await page.locator(".lanes").get_by_role("link", name="news").click()
    await expect(page.locator("article")).to_have_count(1)

    await page.keyboard.press("/")
    await page.keyboard.type("needle\n")
    await page.locator(".hit", has=page.locator("mark")).click()
    await expect(page.locator(".found")).to_contain_text("echo: the needle")


async def test_what_was_said_on_the_way_and_an_unknown_cost_are_shown(rig, page):
    await rig.ask("do: say I will look. ; tool ls ; say Found it. ; usage 300 12 0")
    await page.locator(".session > a").click()
    await expect(page.locator(".narration p")).to_be_hidden()
    await page.get_by_text("Said on the way").click()
    await expect(page.locator(".narration p")).to_have_text("I will look.")
    await page.get_by_role("link", name="Usage", exact=True).click()
    await expect(page.get_by_text("312 tokens · cost unknown")).to_be_visible()


async def test_the_forms_pair_schedule_and_explain(rig, api, page):
    await page.goto("/#/pairing")
    await rig.ask("hello", by="eve", chat="dm")
    await button(page, "Accept").click()
    await expect(button(page, "Revoke")).to_be_visible()

    await page.goto("/#/route")
    await expect(page.locator("select[name=platform] option")).to_have_text([*LABELS.values()])
    await page.get_by_label("Sender").fill("eve")
    await page.keyboard.press("Enter")
    await expect(page.locator("dl")).to_contain_text("agent:coder:discord:work:direct:eve")
    await expect(page.locator("dl")).to_contain_text("eve may use the agents")

    await page.goto("/#/schedules")
    for label, text in (("Name", "n"), ("Posts to", "discord:work:C1"), ("Prompt", "p")):
        await page.get_by_label(label).fill(text)
    await page.get_by_label("When").fill("often")
    await button(page, "Add").click()
    await expect(page.locator("form .problem")).to_contain_text("five fields")
    await page.get_by_label("When").fill("0 9 * * *")
    await button(page, "Add").click()
    page.once("dialog", lambda dialog: dialog.accept())
    await button(page, "Remove").click()
    await expect(page.get_by_text("Nothing is scheduled")).to_be_visible()
    assert (await api.get("/api/schedules"))["schedules"] == []


async def test_hostile_text_stays_text_on_every_page(rig, api, page):
    marked = f"**bold** ![x](http://127.0.0.1:1/x) [x](javascript:alert(1)) `{HOSTILE}` {HOSTILE}"
    script = f"do: usage 1 1 1 ; tool {HOSTILE} ; say needle {marked}"
    await rig.ask(f"{HOSTILE} {script}", chat=HOSTILE, sender_name=HOSTILE)
    await rig.ask("hello", by="eve", chat="dm", sender_name=HOSTILE)
    await api.post(
        "/api/schedules", 201, name=HOSTILE, to="discord:work:C1", prompt=HOSTILE, every="1h"
    )
    thread = (await api.post("/api/chat", text=f"{script} ; ask execute {HOSTILE}"))["thread"]
    await api.until("/api/approvals")

    async def check(*places):
        for place in places:
            await expect(page.locator(place).first).to_contain_text(HOSTILE)
        markup = "main img, #sessions img, body script, [onerror], [href^=javascript]"
        await expect(page.locator(markup)).to_have_count(0)

    await check(".approval pre", ".lane", ".session strong:has-text('img')", ".lanes a")
    await page.locator(".session > a", has_text=HOSTILE).click()
    await check("h1", ".message strong", ".verbatim", ".markdown code")
    await expect(page.locator(".markdown strong")).to_have_text("bold")
    for path, place in (
        ("turns/1", "dl"),
        ("search?q=needle", ".hit"),
        (f"search?q={HOSTILE}", "h1"),
        ("pairing", "tbody"),
        ("schedules", "tbody"),
        (f"chat/{thread}", ".progress"),
    ):
        await page.goto(f"/#/{path}")
        await check(f"main {place}")


async def test_markdown_keeps_its_shape_and_survives_what_is_malformed(page):
    render = """async (texts) => {
        const { markdown, prepare } = await import("/console/markup.js");
        await prepare(texts);
        return texts.map((text) => markdown(text).innerHTML);
    }"""
    shapes = {
        "a *b* ~~c~~ \\*d\\* 2 * 3 * 4": "<p>a <em>b</em> <del>c</del> *d* 2 * 3 * 4</p>",
        "3. a\n   - b\n4. c": '<ol start="3"><li>a<ul><li>b</li></ul></li><li>c</li></ol>',
        "````\n```\n<b>\n````\n> q": '<pre tabindex="0"><code>```\n&lt;b&gt;</code></pre>'
        "<blockquote><p>q</p></blockquote>",
        "a|b\n-|-\n1|2": '<table tabindex="0"><thead><tr><th>a</th><th>b</th></tr></thead>'
        "<tbody><tr><td>1</td><td>2</td></tr></tbody></table>",
    }
    assert await page.evaluate(render, list(shapes)) == list(shapes.values())
    [link] = await page.evaluate(render, ["[bank.example](https://other.example/x)"])
    assert 'rel="noopener noreferrer"' in link
    assert "(other.example)" in link

    pieces = (">", "- ", "**a", "*a ", "[a](http://", "`", "|\n-|\n", "```\n", "\n", "http://.")
    long_texts = [piece * (9_000 // len(piece)) + " end" for piece in pieces]
    assert all(
        "end" in html for html in await page.evaluate(render, [*long_texts, "x" * 10**6 + "end"])
    )


async def test_the_keyboard_alone_answers_a_request_while_the_page_changes(rig, page):
    message = await rig.say("do: ask execute make deploy")
    await expect(page.locator(".approval")).to_be_visible()
    await page.keyboard.press("Tab")
    await expect(button(page, "Skip to content")).to_be_focused()
    for key in ("Enter", *["Tab"] * 5):
        await page.keyboard.press(key)
    await expect(button(page, "Deny")).to_be_focused()

    await rig.ask("meanwhile", chat="C2")
    await expect(page.locator(".lane")).to_have_count(2)
    await page.keyboard.press("Enter")
    await until(lambda: rig.texts(message, "answer") == ["refused"])


@pytest.mark.parametrize("page", [PHONE | {"color_scheme": "dark"}], indirect=True)
async def test_every_page_fits_a_phone_in_dark_and_light(rig, page):
    await rig.ask(f"do: usage 1 1 1 ; say needle {'x' * 300}")
    await rig.ask("hello", by="eve", chat="dm", sender_name="y" * 300)
    too_wide = """() => [...document.querySelectorAll("html, main, .scroller")]
        .some((part) => part.scrollWidth > part.clientWidth)"""
    for path in (*PAGES, f"sessions/{SESSION}"):
        await page.goto(f"/#/{path}")
        await expect(page.locator("main :is(.card, .composer)").first).to_be_visible()
        assert not await page.evaluate(too_wide), path

    await page.get_by_label("Menu").tap()
    await page.get_by_role("link", name="Usage", exact=True).tap()
    await expect(page.get_by_role("heading", name="Usage")).to_be_visible()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    await page.get_by_label("light and dark").tap()
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


async def test_the_page_comes_back_with_the_gateway(rig, page):
    listen = rig.url.removeprefix("http://")
    await rig.stop()
    await expect(page.get_by_text("Reconnecting")).to_be_visible()
    await rig.start(server={"listen": listen})
    await rig.ask("back again")
    await expect(page.locator(".lane")).to_contain_text("back again")
    await expect(page.get_by_text("Reconnecting")).to_be_hidden()


@pytest.mark.parametrize("page", [PHONE], indirect=True)
async def test_a_chat_takes_answers_to_questions_and_plans(rig, page):
    await page.goto("/#/chat")
    tags = {"type": "array", "items": {"enum": ["a", HOSTILE]}}
    await send(page, form(size=SIZE, tags=tags, note={"type": "string"}))
    await expect(page.locator(".approval")).to_contain_text("Order (Size)")
    await button(page, "L").click()
    await expect(page.locator(".approval li")).to_have_text(["a", HOSTILE])
    await page.get_by_label("Any of the numbers").fill("1")
    await button(page, "Reply").click()
    await expect(page.locator(".approval")).to_contain_text("Order (note)")
    await send(page, "no onions")
    await expect(page.locator("[data-kind=answer]")).to_contain_text('["a"], "note": "no onions"')

    await send(page, PLANS.replace("`", ""))
    await expect(page.locator(".approval li")).to_have_text(["Add cache.py"])
    await page.get_by_label("What should change?").fill("shorter")
    await button(page, "Revise").click()
    await expect(page.locator("[data-kind=answer]").last).to_contain_text("echo: shorter")
    await expect(page.locator("[data-kind=question]").last).to_contain_text("Add cache.py")
