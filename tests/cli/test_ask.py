import json
import os
import signal

import pytest

from laneway.domain.conversation import LONGEST_MESSAGE
from tests.cli.harness import Tty, finish


def test_only_the_answer_is_printed_and_threads_share_their_chats_history(anywhere):
    done = anywhere.run("ask", "do: tool grep ; sleep 0.8 ; say **the 한글 answer**")
    assert (done.stdout, done.stderr) == ("**the 한글 answer**\n", "")

    anywhere.run("ask", "second", "question")
    anywhere.run("ask", "--chat", "other", "third")
    _, second, third = anywhere.prompts()
    assert "the 한글 answer" in second
    assert second.endswith("second question")
    assert "answer" not in third
    found = {s["key"]: (s["lanes"], s["turns"]) for s in anywhere.json("sessions", "list")}
    assert found == {
        "agent:coder:local:terminal:chat:main": (2, 2),
        "agent:coder:local:terminal:chat:other": (1, 1),
    }


def test_with_no_config_and_no_agent_the_demo_answers(home):
    (home.path / "laneway.toml").unlink()
    answer = home.run("ask", "hello there").stdout
    assert "no model" in answer
    assert "hello there" in answer


def test_standard_input_and_a_continued_thread(home):
    first = home.run("ask", "--json", "Review this:", "-", stdin="\ufeffa diff\n").stdout
    thread = json.loads(first)["thread"]
    recalled = home.run("ask", "--thread", thread, stdin="do: recall").stdout
    assert json.loads(first) == {"ok": True, "answer": "echo: a diff", "thread": thread}
    assert "Review this:\n\na diff" in recalled
    assert home.json("sessions", "list")[0]["lanes"] == 1


def test_a_failure_goes_to_standard_error_and_can_be_retried(anywhere):
    done = anywhere.run("ask", "--thread", "t", "do: error out of credit", code=1)
    assert done.stdout == ""
    assert done.stderr.count("out of credit") == 1
    assert "laneway chat --thread t" in done.stderr
    anywhere.run("ask", "--thread", "t", "/retry", code=1)
    assert len(anywhere.prompts()) == 2


@pytest.mark.parametrize(
    ("args", "closed", "code"),
    [(["ask"], 0, 2), (["chat"], 0, 0), (["ask", "hi"], 1, 0), (["ask", "hi"], 2, 0)],
)
def test_a_closed_stream_counts_as_an_empty_one(home, args, closed, code):
    process = home.start(*args, preexec_fn=lambda: os.close(closed))
    assert "Traceback" not in finish(process, code=code).stdout


def test_a_missing_program_is_named(home):
    home.configure('agents.gone.command = "no-such-program"')
    assert "no-such-program" in home.run("ask", "--agent", "gone", "hi", code=1).stderr


def test_without_a_terminal_a_request_is_denied_at_once(home):
    done = home.run("ask", "do: ask execute rm -rf build")
    assert done.stdout == "refused\n"
    assert "rm -rf build" in done.stderr
    assert "no terminal to ask" in done.stderr


@pytest.mark.parametrize(("typed", "outcome"), [("y\n", "allowed"), ("\n", "refused")])
def test_on_a_terminal_a_request_is_put_to_the_person(home, typed, outcome):
    with Tty(home, "ask", "do: ask execute make clean") as tty:
        tty.type("y\n")  # too early to count
        assert "make clean" in tty.expect("[N]o: ")
        tty.type(typed)
        tty.expect(outcome)
        tty.expect("Continue with")
        assert tty.process.wait() == 0


def test_ctrl_c_stops_the_turn(anywhere):
    asking = anywhere.start_held("ask")
    asking.send_signal(signal.SIGINT)
    done = finish(asking, code=130)
    assert done.stdout == ""
    assert "Stopped by alice" in done.stderr


def test_terminals_run_at_once_but_never_in_one_thread(anywhere):
    slow = anywhere.start_held("ask", "--thread", "slow")
    assert anywhere.run("ask", "quick").stdout == "echo: quick\n"
    refused = anywhere.run("ask", "--thread", "slow", "me too", code=1)
    assert "open in another terminal" in refused.stderr
    anywhere.gate.touch()
    assert finish(slow).stdout == "released\n"
    assert not list((anywhere.state / "terminals").glob("*.lock"))


def test_a_killed_terminals_turn_is_left_alone_until_its_thread_is_opened(home):
    killed = home.start_held("ask", "--thread", "t")
    killed.kill()
    killed.wait()
    assert home.run("ask", "elsewhere").stderr == ""
    done = home.run("ask", "--thread", "t", "again")
    assert done.stdout == "echo: again\n"
    assert done.stderr.startswith("[earlier] ")
    assert "retry" in done.stderr


def test_a_session_is_continued_from_the_terminal(home):
    home.configure('agents.second.preset = "demo"')
    home.run("ask", "--chat", "team", "--agent", "second", "the password is plum")
    key = "agent:second:local:terminal:chat:team"
    assert "plum" in home.run("ask", "--session", key, "and the colour is teal").stdout
    assert "teal" in home.run("ask", "--chat", "team", "--agent", "second", "well?").stdout
    assert [session["key"] for session in home.json("sessions", "list")] == [key]
    assert "no such session" in home.run("ask", "--session", f"{key}x", "hi", code=1).stderr


def test_an_answer_cannot_drive_the_terminal(home):
    (home.path / "hostile").write_text(
        "a\x1b]0;title\x07 \x9b2J &#27;[2J [blink]b[/] Vec<T> ![i](http://x.example/i) \u202ez"
    )
    script = f"do: read {home.path / 'hostile'}"
    piped = home.run("ask", script).stdout
    assert piped.startswith("a\\x1b]0;title\\x07 \\x9b2J")
    with Tty(home, "ask", script) as tty:
        shown = tty.expect("Continue with")
    for text in ("[blink]b[/]", "Vec<T>", "http://x.example/i", "\\u202ez"):
        assert text in shown
    for control in ("\x1b]", "\x07", "\x9b", "\x1b[2J", "\u202e"):
        assert control not in tty.raw + piped


@pytest.mark.parametrize(
    ("args", "stdin", "code", "said"),
    [
        ([], " \n", 2, "nothing to ask"),
        ([], "x" * (LONGEST_MESSAGE + 1), 1, "at most 1,000,000"),
        (["--agent", "codr", "hi"], "", 2, 'Did you mean "coder"?'),
        (["--session", "main", "hi"], "", 2, "sessions list"),
        (["--thread", "", "hi"], "", 2, "printable"),
        (["--config", "absent.toml", "hi"], "", 2, "absent.toml: can't be read"),
    ],
    ids=["empty", "huge", "agent", "session", "thread", "config"],
)
def test_bad_input_is_refused_plainly(home, args, stdin, code, said):
    assert said in home.run("ask", *args, stdin=stdin, code=code).stderr
    assert home.prompts() == []
