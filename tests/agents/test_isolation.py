"""A gateway whose sandbox doesn't work serves one person at most."""

import sys
from contextlib import asynccontextmanager

import pytest

from laneway.agents.sandbox import bubblewrap
from laneway.app import running
from laneway.config.load import load_config
from laneway.domain.errors import LanewayError
from laneway.domain.work import Seat
from laneway.isolation import check_sandbox
from laneway.store.chats import pairing
from tests.support.sandboxes import needs_sandbox

FIXES = r'Install bubblewrap .* set sandbox = "none" in \[agents.coder\]'
SECOND_BOT = '[accounts.other]\nplatform = "discord"\ntoken = "t"\nallow = ["1"]\n'


@pytest.fixture
def write(tmp_path):
    def write(more, sandbox="bubblewrap"):
        path = tmp_path / "laneway.toml"
        path.write_text(
            'state_dir = "state"\nserver.listen = "127.0.0.1:0"\n'
            f'agents.coder = {{ preset = "demo", sandbox = "{sandbox}" }}\n'
            f'[accounts.bot]\nplatform = "telegram"\ntoken = "1:t"\n{more}'
        )
        return load_config(path)

    return write


@pytest.fixture
def missing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@asynccontextmanager
async def gateway(config):
    async with running(config, {}, spare=False) as started:
        yield started


async def open_lane(started):
    async with started.registry.agents["coder"].open(
        Seat("agent:coder:main", "lane:coder:x"), None
    ):
        pass


def pair(tx, sender):
    pairing.accept(tx, pairing.request(tx, "bot", sender, "someone"))


@pytest.mark.parametrize(
    ("access", "several"),
    [
        ("", False),
        ('allow = ["1"]\nadmins = ["1"]', False),
        ('allow = ["1", "alice"]\n[people]\nalice = ["telegram:1"]', False),
        (f'allow = ["1"]\n{SECOND_BOT}[people]\nalice = ["telegram:1", "discord:1"]', False),
        (f'allow = ["1"]\n{SECOND_BOT}', True),
        ('allow = ["1", "2"]', True),
        ('allow = ["1"]\nadmins = ["2"]', True),
        ('allow = ["*"]', True),
        ('allow = ["1"]\n[[bindings]]\naccount = "bot"\nchat = "7"\nallow = ["2"]', True),
        ('allow = ["1"]\n[[bindings]]\naccount = "bot"\nchat = "7"\nadmins = ["2"]', True),
    ],
)
def test_people_are_counted_wherever_they_are_let_in(write, missing, access, several):
    assert check_sandbox(write(access), []).refused == several
    assert check_sandbox(write(access, "none"), []) is None


@needs_sandbox
def test_a_sandbox_that_works_leaves_nothing_to_say(write):
    assert check_sandbox(write('allow = ["*"]'), []) is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_the_cause_is_named(write, missing, tmp_path, monkeypatch):
    assert "not on PATH" in check_sandbox(write(""), []).text
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    assert "(bwrap: No permissions)" in check_sandbox(write(""), []).text
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "only on Linux" in check_sandbox(write(""), []).text


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(
    ("switch", "said", "blamed"),
    [
        ("1", "setting up uid map: Permission denied", True),
        ("1", "loopback: Failed RTM_NEWADDR: Operation not permitted", True),
        ("1", "No permissions to create new namespace", False),
        ("0", "setting up uid map: Permission denied", False),
    ],
)
def test_apparmor_gets_its_own_fix(write, missing, tmp_path, monkeypatch, switch, said, blamed):
    (tmp_path / "switch").write_text(f"{switch}\n")
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "switch")
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {said}' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    fixes = check_sandbox(write(""), []).fixes
    assert (f'"{tmp_path.resolve()}/bwrap" flags=(unconfined) {{ userns, }}' in fixes) == blamed
    assert fixes.startswith("Allow user namespaces") != blamed


async def test_several_people_are_refused_at_the_start(write, missing):
    with pytest.raises(LanewayError, match=FIXES):
        async with gateway(write('allow = ["1", "2"]')):
            pass


async def test_one_person_goes_on_until_a_second_is_paired(write, missing, caplog):
    config = write('allow = ["1"]')
    async with gateway(config) as started:
        await open_lane(started)
        assert caplog.text.count("No sandbox") == 1
        await started.db.write(pair, "2")
        with pytest.raises(LanewayError, match=FIXES):
            await open_lane(started)
    with pytest.raises(LanewayError, match=FIXES):
        async with gateway(config):
            pass


async def test_a_reload_cannot_let_a_second_person_in(write, missing):
    async with gateway(write('allow = ["1"]')) as started:
        write('allow = ["1", "2"]')
        with pytest.raises(LanewayError, match=FIXES):
            await started.reloader.reload()
        await open_lane(started)
