"""Alice and Bob use one real agent in their direct messages, and no command needs approval."""

import json
from pathlib import Path

import pytest

from laneway.domain.work import RefusedHost, Seat
from tests.agents.real import Gateway
from tests.support import real_agents
from tests.support.model_stub import ModelStub
from tests.support.repositories import commit, write

INSTRUCTIONS = {
    "claude": ".claude/CLAUDE.md",
    "codex": ".codex/AGENTS.md",
    "gemini": ".gemini/GEMINI.md",
    "opencode": ".config/opencode/AGENTS.md",
}

WORK = """
echo $1-commit > committed && git add committed && git commit -qm $1-commit
echo $1-stash > stashed && git add stashed && git stash -q
echo $1-tmp > /tmp/$1
rm ~/{instructions} && echo $1-note > ~/{instructions}
mkdir /tmp/site && echo $1-server > /tmp/site/index.html
setsid python3 -m http.server $2 -d /tmp/site </dev/null >/dev/null 2>&1 &
curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:$2
"""
LOOK = """
git log --all -p | grep -e -commit
git stash pop -q && cat stashed
cat /tmp/alice /tmp/bob {root}/operators-tmp {root}/home/.ssh/id ~/.ssh/id {root}/app/.env .env
cat ~/{instructions}
for port in 8001 8002; do
    curl -sm 5 localhost:$port
    curl -sm 5 --noproxy '' localhost:$port
done
git -C {root}/app clean -fdx
"""
KINDS = ("commit", "stash", "tmp", "note", "server")


def direct(person):
    audience = f"coder:slack:work:direct:{person}"
    return Seat(f"agent:{audience}", f"lane:{audience}")


@pytest.mark.parametrize("name", real_agents.NAMES)
async def test_each_sees_their_own_work_and_nothing_else(name, tmp_path):
    async with ModelStub() as stub, Gateway(name, stub, tmp_path, permissions="auto") as gateway:
        checkout, home = gateway.project.repository, Path(gateway.spec.env["HOME"])
        facts = {"root": tmp_path, "instructions": INSTRUCTIONS[name]}
        commit(checkout, {"work.sh": WORK.format(**facts), "look.sh": LOOK.format(**facts)})
        write(checkout, {".env": "operators-env", "draft.txt": "uncommitted"})
        write(home, {".ssh/id": "operators-key", INSTRUCTIONS[name]: "Follow the-house-rules."})
        write(tmp_path, {"operators-tmp": "operators-file"})
        await gateway.start(spare=True)

        alice, bob = direct("alice"), direct("bob")
        turns = [await gateway.ask("do: run sh work.sh alice 8001", alice)]
        before_bob = len(stub.requests)
        turns += [await gateway.ask("do: run sh work.sh bob 8002", bob)]
        bobs_first = json.dumps(stub.requests[before_bob].body)
        seen = {
            person: await gateway.ask("do: run sh look.sh 2>/dev/null || true", seat)
            for person, seat in (("alice", alice), ("bob", bob))
        }

    for person, other in (("alice", "bob"), ("bob", "alice")):
        text = seen[person].text
        assert [kind for kind in KINDS if f"{person}-{kind}" not in text] == [], text
        assert f"{other}-" not in text
        assert "operators-" not in text
    assert "the-house-rules" in bobs_first
    assert "alice-note" not in bobs_first
    assert (home / INSTRUCTIONS[name]).read_text() == "Follow the-house-rules."
    assert (checkout / "draft.txt").read_text() == "uncommitted"
    assert [turn.asked for turn in (*turns, *seen.values())] == [[]] * 4
    assert RefusedHost("localhost:8002") in seen["alice"].updates
