import asyncio
import json
import signal
import socket
import stat

import pytest

from tests.cli.harness import eventually, finish, read_until
from tests.standins.telegram import TelegramStandIn


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_turns_finish(home, number):
    gateway = home.serve()
    asking = home.start_held("ask")
    gateway.send_signal(number)
    read_until(gateway.stderr, "1 running turn")
    home.gate.touch()
    assert finish(asking).stdout == "released\n"
    assert "released" not in finish(gateway).stderr
    assert not list((home.state / "terminals").iterdir())


def test_a_second_signal_interrupts_them(home):
    gateway = home.serve()
    asking = home.start_held("ask")
    gateway.terminate()
    read_until(gateway.stderr, "1 running turn")
    gateway.terminate()
    finish(gateway)
    assert "retry" in finish(asking, code=1).stderr


def test_garbage_is_collected_again_after_the_start(home):
    (home.path / "sitecustomize.py").write_text(
        "import atexit, gc\natexit.register(lambda: print(gc.isenabled()))"
    )
    home.env["PYTHONPATH"] = str(home.path)
    gateway = home.serve()
    gateway.terminate()
    assert finish(gateway).stdout == "True\n"


def test_a_second_gateway_is_refused_and_the_first_goes_on(home):
    gateway = home.serve()
    assert "Another `laneway serve`" in home.run("serve", code=1).stderr
    asking = home.start_held("ask")
    gateway.kill()
    assert "The gateway went away" in finish(asking, code=1).stderr


def test_a_killed_gateway_leaves_nothing_in_the_way(home):
    gateway = home.serve()
    gateway.kill()
    gateway.wait()
    assert home.run("ask", "alone").stdout == "echo: alone\n"
    home.serve()
    assert home.run("ask", "again").stdout == "echo: again\n"


@pytest.mark.parametrize("restart", [False, True])
def test_an_answer_outlives_its_terminal(home, restart):
    gateway = home.serve()
    asking = home.start_held("ask", "--thread", "t")
    asking.kill()
    asking.wait()
    home.gate.touch()
    if restart:
        gateway.terminate()
        finish(gateway)
    assert home.run("chat", "--thread", "t").stdout == "released\n"
    assert home.run("chat", "--thread", "t").stdout == ""


def test_an_open_request_is_put_again_to_the_next_terminal(home):
    home.serve()
    first = home.start("chat", "--thread", "t")
    first.stdin.write(f"do: ask execute echo {'long ' * 400}end\n")
    first.stdin.flush()
    read_until(first.stdout, "asks for permission")
    first.kill()
    first.wait()
    shown = home.run("chat", "--thread", "t", stdin="/allow\n").stdout
    assert shown.count("long end") == 1
    assert "\nallowed\n" in shown


def test_a_deep_state_folder_is_private_and_has_a_socket(home):
    home.state = home.path / ("deep" * 30) / ("er" * 30)
    home.state.mkdir(mode=0o755, parents=True)
    home.configure()
    gateway = home.serve()
    paths = [home.state, home.state / "terminals", home.state / "terminals/gateway.sock"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o600]
    asking = home.start_held("ask")
    gateway.kill()
    assert "The gateway went away" in finish(asking, code=1).stderr


def test_a_folder_that_holds_other_things_keeps_its_mode(home):
    home.state = home.path
    home.path.chmod(0o755)
    home.configure()
    assert "chmod 700" in home.run("ask", "hi").stderr
    assert stat.S_IMODE(home.path.stat().st_mode) == 0o755


def test_a_state_folder_that_cannot_be_made_is_named(home):
    home.state.touch()
    assert f"Can't use {home.state}" in home.run("serve", code=1).stderr


def test_nonsense_on_the_socket_ends_only_that_connection(home, monkeypatch):
    gateway = home.serve()
    monkeypatch.chdir(home.state / "terminals")
    for nonsense in (b"GET / HTTP/1.1\n", b'["Later", {}]\n', b'["Open", {"more": 1}]\n'):
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.settimeout(30)
            stranger.connect("gateway.sock")
            stranger.sendall(nonsense)
            assert stranger.recv(1) == b""
    assert home.run("ask", "hi").stdout == "echo: hi\n"
    gateway.terminate()
    finish(gateway)


async def test_a_stranger_is_paired_and_revoked_while_the_gateway_runs(home):
    def laneway(*args, code=0):
        return asyncio.to_thread(lambda: home.json(*args, code=code))

    async with TelegramStandIn() as telegram:
        bot, user = telegram.add_bot("home"), telegram.user(1)
        keys = "\n".join(f"{key} = {json.dumps(value)}" for key, value in bot.config.items())
        home.configure(f"[accounts.home]\n{keys}")
        gateway = await asyncio.to_thread(home.serve)
        await telegram.until(lambda: telegram.is_connected(bot))
        chat = telegram.direct(bot, user)
        ref = ("sessions", "resolve", "--ref", f"telegram:home:{user}")

        await telegram.say(bot, chat, user, "unread")
        offer = await telegram.post_with("laneway pair")
        [request] = (await laneway("pair"))["pending"]
        assert request["code"] in offer.text
        assert (await laneway("pair", request["code"].lower()))["sender"] == user

        await telegram.say(bot, chat, user, "private words")
        await telegram.post_with("echo: private words")
        [session], route = await laneway("sessions", "list"), await laneway(*ref)
        assert (route["session"], route["access"]) == (session["key"], "member")

        await laneway("pair", "--revoke", f"home:{user}")
        assert (await laneway(*ref))["access"] == "stranger"
        gateway.terminate()
        log = (await asyncio.to_thread(finish, gateway)).stderr

    assert "private words" not in log
    assert bot.config["token"] not in log


def test_a_killed_terminals_turn_stops_counting_and_a_live_ones_is_left_alone(home):
    live = home.start_held("ask", "--thread", "live")
    killed = home.start_held("ask", "--thread", "t")
    killed.kill()
    killed.wait()
    assert home.json("status")["load"]["running"] == 1
    home.serve()
    eventually(lambda: home.json("why", "2")[0]["state"] == "interrupted")
    home.gate.touch()
    assert finish(live).stdout == "released\n"
    assert "retry" in home.run("ask", "--thread", "t", "again").stderr
    assert not list(home.state.glob("terminals/terminal-*"))


def test_an_answer_that_waits_for_its_terminal_goes_with_its_session(home):
    home.serve()
    asking = home.start_held("ask", "--thread", "t")
    asking.kill()
    asking.wait()
    home.gate.touch()
    eventually(lambda: home.json("status")["load"]["unsent"])
    home.run("sessions", "delete", "agent:coder:local:terminal:chat:main", "--yes")
    assert home.run("chat", "--thread", "t").stdout == ""
