"""Projects, as the people in a chat meet them."""

import pytest

from laneway.runtime import upkeep
from tests.runtime.rig import until
from tests.support import sandboxes, scripted_agent
from tests.support.projects import in_lanes
from tests.support.repositories import commit, git, make_repository


@pytest.fixture
def database_url():
    """Nothing here depends on the kind of database."""


@pytest.fixture
def app(tmp_path):
    return make_repository(tmp_path / "app")


async def start(rig, app, more=None, project=None, **settings):
    projects = {"app": {"url": str(app), **(project or {})}, **(more or {})}
    agent = {"command": scripted_agent.command(), "sandbox": sandboxes.KIND}
    await rig.start(projects=projects, agents={"coder": agent}, **settings)


async def sh(rig, line, to=None, **more):
    return (await rig.reply_to(f"do: sh {line}", to, **more)).strip()


def checkouts(rig):
    return in_lanes(rig.folder / "state", "notes.txt")


async def test_a_thread_works_on_the_default_project_and_its_first_status_says_so(rig, app):
    await start(rig, app)
    first = await rig.ask("do: sleep 0.7 ; read notes.txt")
    assert rig.texts(first) == ["one\ntwo\nthree"]
    status = rig.texts(first, "progress")[0]
    assert "**app**, on `laneway/coder-c1-m1-" in status
    assert status.endswith(f"from main at {git(app, 'rev-parse', '--short=7', 'HEAD')}")


async def test_a_pick_holds_for_its_thread_and_each_pick_keeps_its_work(rig, app, tmp_path):
    web = make_repository(tmp_path / "web")
    commit(web, {"notes.txt": "web\n"})
    git(web, "switch", "-c", "fix/login")
    commit(web, {"notes.txt": "fix\n"})
    git(web, "switch", "main")
    bindings = [{"chat": "1", "projects": ["app", "web"]}]
    await start(rig, app, {"web": {"url": str(web)}}, bindings=bindings)

    thread = await rig.ask("!project web", chat="1")
    assert "We now work on **web**, from main at" in rig.texts(thread)[-1]
    assert await sh(rig, "cat notes.txt && touch mine", thread, by="bob") == "web"
    assert await sh(rig, "head -1 notes.txt", chat="1") == "one"
    assert "no such project here" in await rig.reply_to("!project web", chat="2")

    assert "has no branch fix. " in await rig.reply_to("!project web fix", thread)
    assert "neither a branch" in await rig.reply_to("!project web --all", thread)
    assert "from fix/login at" in await rig.reply_to("!project web fix/login", thread)
    assert await sh(rig, "cat notes.txt && git status -s", thread) == "fix"
    await rig.ask("!project web", thread)
    assert await sh(rig, "git status -s", thread) == "?? mine"


async def test_a_thread_keeps_its_project_while_that_is_on_offer(rig, app, tmp_path):
    commit(web := make_repository(tmp_path / "web"), {"notes.txt": "web\n"})
    await start(rig, app, {"web": {"url": str(web)}}, bindings=[{"projects": ["web", "app"]}])
    thread = await rig.ask("hello")
    await rig.restart(bindings=[{"projects": ["app", "web"]}])
    assert await sh(rig, "head -1 notes.txt", thread) == "web"
    assert "- Project: web" in await rig.reply_to("!status", thread)
    await rig.restart(bindings=[])
    assert await sh(rig, "head -1 notes.txt", thread) == "one"


async def test_a_pull_request_is_picked_by_its_link(rig, gitea):
    repository = gitea.repository()
    repository.commit("main", {"fix.txt": "theirs"}, new_branch="fix")
    pull = repository.call("writer", "POST", "pulls", head="fix", base="main", title="Fix")
    await start(rig, repository.url, project={"token": repository.token, "forge": "gitea"})
    thread = await rig.ask(f"!project app {pull['html_url']}")
    assert await sh(rig, "cat fix.txt", thread) == "theirs"
    assert "99" in await rig.reply_to("!project app #99", thread)


async def test_new_in_a_direct_chat_starts_a_branch_and_keeps_the_old_work(rig, app):
    await start(rig, app)
    old = await sh(rig, "touch draft && git branch --show-current", chat="dm")
    assert "on a new branch" in await rig.reply_to("!new", chat="dm")
    assert await sh(rig, "git status -s && git branch --show-current", chat="dm") == f"{old}.2"
    await rig.ask("!switch 1", chat="dm")
    assert await sh(rig, "git status -s", chat="dm") == "?? draft"


async def test_done_releases_the_checkout_and_names_what_it_keeps(rig, app):
    await start(rig, app)
    thread = await rig.ask("do: sh echo 1 > new.txt && echo 1 > run.log")
    said = await rig.reply_to("!done", thread)
    assert "uncommitted changes to 1 path, and 1 ignored path" in said
    assert checkouts(rig) == []
    assert await sh(rig, "git status -s --ignored", thread) == "?? new.txt\n!! run.log"

    await sh(rig, "rm new.txt run.log && echo ok", thread)
    assert "It held no work" in await rig.reply_to("!done", thread)
    assert "no checkout here" in await rig.reply_to("!done", thread)


async def test_a_lane_with_no_work_gives_up_its_checkout_when_its_agent_closes(
    rig, app, monkeypatch
):
    monkeypatch.setattr(upkeep, "_CLONES_EVERY", 0.05)
    await start(rig, app, pool={"close_after": 0.2})
    await sh(rig, "touch draft && echo ok")
    question = await rig.ask("do: sh echo 1 > run.log && echo ok")
    await until(lambda: len(checkouts(rig)) == 1)
    assert (checkouts(rig)[0].parent / "draft").exists()
    assert await sh(rig, "cat run.log src/app.py", question) == "1\nx = 1"


async def test_after_a_restart_idle_lanes_give_up_their_checkouts(rig, app):
    await start(rig, app)
    await rig.ask("hello")
    await sh(rig, "touch draft && echo ok")
    await rig.restart()
    rig.skip(61)
    await rig.gateway.upkeep.release_unattended()
    await until(lambda: len(checkouts(rig)) == 1)

    rig.skip(73 * 3600)
    await rig.gateway.upkeep.reclaim_idle_lanes()
    assert checkouts(rig) == []
    assert len(in_lanes(rig.folder / "state", "draft")) == 1


async def test_a_failed_setup_shows_the_end_of_its_output_once(rig, app):
    await start(rig, app, project={"setup": "seq 100; echo 'no ``` compiler' >&2; exit 3"})
    thread = await rig.ask("do: say hello")
    notice, answer = rig.texts(thread)
    assert notice.startswith("The project's setup exited with status 3:\n\n````\n82\n")
    assert "100\nno ``` compiler\n````" in notice
    assert answer == "hello"
    assert "no ``` compiler" in await rig.reply_to("do: recall", thread)
    assert len(rig.texts(thread, "notice")) == 1


async def test_a_wrong_url_or_base_is_told_with_its_fix(rig, app, tmp_path):
    await start(rig, tmp_path / "absent")
    assert "Check `url` in `[projects.app]`" in await rig.reply_to("hello")
    await rig.restart(projects={"app": {"url": str(app), "base": "trunk"}})
    assert "app has no branch trunk. Check `base`" in await rig.reply_to("hello")
