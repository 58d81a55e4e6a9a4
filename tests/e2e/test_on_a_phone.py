"""A task of 15 steps, with a question and a plan, as its posts read on each platform.

`pytest -s` prints them.
"""

import json
import re

import pytest

from tests.e2e.rig import STANDINS, Office
from tests.standins.matrix import MatrixStandIn
from tests.support import real_agents, sandboxes
from tests.support.model_stub import ModelStub
from tests.support.repositories import make_repository

pytestmark = [pytest.mark.real_agent, pytest.mark.timeout(400)]

SLOW = 40
PLAN = "# Cache the notes\n\n1. Add `src/cache.py`, on **Redis**\n2. Use it\n3. Test it"
STORES = [
    {"label": "Redis", "description": "Shared between servers"},
    {"label": "In memory", "description": "Simpler, but lost on a restart"},
]
QUESTION = {"question": "Which cache?", "header": "Cache", "options": STORES, "multiSelect": False}


def call(tool, **arguments):
    return f"mcp {tool} {json.dumps(arguments)}"


def steps(cwd, plan_file):
    return [
        call("Read", file_path=f"{cwd}/notes.txt"),
        f"run ls {cwd}",
        call("Read", file_path=f"{cwd}/notes.txt", limit=1),
        call("AskUserQuestion", questions=[QUESTION]),
        call("Write", file_path=plan_file, content=PLAN),
        call("ExitPlanMode"),
        *(call("Write", file_path=f"{cwd}/src/{name}.py", content="pass\n") for name in "abcd"),
        call("Read", file_path=f"{cwd}/src/a.py"),
        call("Edit", file_path=f"{cwd}/src/a.py", old_string="pass", new_string="ttl = 60"),
        f"run cd {cwd} && sleep 3",
        f"run cat {cwd}/src/a.py",
        "run git status --short >/dev/null",
    ]


@pytest.fixture(params=[*STANDINS, "matrix"])
def platform(request):
    if request.param in STANDINS:
        return STANDINS[request.param]
    synapse = request.getfixturevalue("synapse")
    return lambda: MatrixStandIn(synapse, encrypted=False)


async def test_it_takes_five_posts_with_no_long_paths(platform, tmp_path):
    async with platform() as standin, ModelStub() as model:
        office, seen = Office(standin, tmp_path), {}
        claude = real_agents.table("claude", model.url, tmp_path / "claude")
        claude |= {"cwd": str(make_repository(tmp_path / "app")), "sandbox": sandboxes.KIND}
        office.config["agents"] = {"coder": claude | {"permissions": "auto"}}

        # On Telegram a group has no threads, so only an admin can pick its mode.
        office.account["admins"] = [office.alice]

        async def shown(text):
            def look():
                for post in standin.posts[start:]:
                    seen.setdefault(post.id, {})[post.text, tuple(post.buttons)] = None
                return [post for post in standin.posts[start:] if text in post.text]

            return (await standin.until(look, SLOW))[0]

        async with office.open():
            here = {"thread": (await office.say("do: run pwd")).answer_thread}
            cwd = re.search(r"/\S+", (await office.answer("result: ", SLOW)).text)[0]
            await office.say("!mode plan", **here)
            await office.answer("now plan")
            await office.say("ready?", **here)
            await office.answer("echo: ready?", SLOW)
            plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", str(model.requests[-1].body))[0]
            model.script = f"do: {' ; '.join(steps(cwd, plan_file))} ; say  The cache is in."
            # No answer waits for its turn's progress, so that may still be on its way.
            await office.calm()
            start = len(standin.posts)

            await office.say("Add a cache for the notes", **here)
            question = await shown("asks: Which cache?")
            await standin.press(office.bot, question, office.alice, question.buttons["Redis"])
            plan = await shown("approve the plan")
            await standin.press(office.bot, plan, office.alice, plan.buttons["Approve"])
            await shown("✓ Done")
            await shown("Approved by")
            await shown("The cache is in.")

    for number, versions in enumerate(seen.values(), 1):
        for text, buttons in versions:
            print(
                f"--- {standin.platform}, post {number}\n{text}",
                *(f"[{label}]" for label in buttons),
            )
    assert len(seen) == 5
    assert not [
        text for each in seen.values() for text, _ in each if re.search("/tmp/|/sandbox/", text)
    ]
    assert "\n" not in question.text + plan.text
