import signal

from tests.cli.harness import Tty, eventually, finish, read_until
from tests.runtime.test_dialogue import PLANS, SIZE, form


def test_piped_lines_take_turns_in_one_thread(anywhere):
    lines = "do: sleep 0.2 ; say one\r\n\ntwo\n/why\n/quit\nnever"
    done = anywhere.run("chat", stdin=lines)
    assert done.stdout.startswith("one\necho: two\n")
    assert "answered" in done.stdout
    assert [(s["lanes"], s["turns"]) for s in anywhere.json("sessions", "list")] == [(1, 2)]


def test_piped_approvals_need_an_explicit_line(home):
    ask = "do: ask execute make\n"
    done = home.run("chat", stdin=f"{ask}/allow\n{ask}carry on\n{ask}/allow maybe\n{ask}", code=1)
    outcomes = [line for line in done.stdout.split("\n") if line in ("allowed", "refused")]
    assert outcomes == ["allowed", "refused", "refused", "refused"]
    assert "echo: carry on" in done.stdout
    assert done.stdout.count("asks for permission") == 4


def test_an_earlier_thread_keeps_running_and_its_answer_is_labelled(anywhere):
    chat = anywhere.start("chat", "--thread", "slow")
    chat.stdin.write(f"do: wait {anywhere.gate} ; say late\n/thread quick\nhello\n")
    chat.stdin.flush()
    read_until(chat.stdout, "[quick] echo: hello\n")
    anywhere.gate.touch()
    assert finish(chat).stdout == "[slow] late\n"


def test_a_command_before_the_first_message_stays_in_its_own_thread(home):
    home.serve()
    other = home.start_held("ask")
    assert "Nothing is running" in home.run("chat", stdin="/stop\n").stdout
    home.run("ask", "/stop")
    assert "Stopped by" in finish(other, code=1).stderr


def test_ctrl_c_ends_a_piped_chat_whose_input_is_still_open(home):
    chat = home.start("chat")
    chat.stdin.write(f"do: wait {home.gate}\nnever\n")
    chat.stdin.flush()
    eventually(home.prompts)
    chat.send_signal(signal.SIGINT)
    assert chat.wait(60) == 130
    assert "Stopped by" in chat.stderr.read()
    assert len(home.prompts()) == 1


def test_a_chat_at_the_prompt(home):
    with Tty(home, "chat", "--thread", "one") as tty:
        tty.expect("one>")
        tty.type(f"do: wait {home.gate} ; say **first** answer\r")
        tty.expect("Working")
        tty.type("/thread two\rdo: ask execute make clean\r")
        tty.expect("asks for permission")
        tty.type("/allow\r")
        tty.expect("allowed")

        home.gate.touch()
        assert "[one]\r\nfirst answer" in tty.expect(" answer")

        tty.type("do: sleep 60\r")
        eventually(lambda: len(home.prompts()) == 3)
        tty.type("\x03")
        tty.expect("Stopped by alice")

        tty.type("do: sleep 60\r")
        eventually(lambda: len(home.prompts()) == 4)
        tty.type("\x04")
        tty.expect("again")
        tty.type("\x04")
        tty.expect("Stopped by alice")
        tty.expect("laneway chat --thread two")
        assert tty.process.wait() == 0


def test_questions_and_plans_in_the_terminal(home):
    asks = form(size=SIZE, note={"type": "string"})
    done = home.run("chat", stdin=f"{asks}\n/answer 2\n{PLANS}\n/answer shorter\n")
    assert '"content": {"size": "L"}' in done.stdout
    assert "Skipped: the next line" in done.stderr
    assert done.stdout.count("# Cache") == 1
    assert "echo: shorter" in done.stdout

    with Tty(home, "ask", asks) as tty:
        for typed in ("7", "s", "no onions"):
            tty.expect("Your answer: ")
            tty.type(f"{typed}\n")
        assert '"S", "note": "no onions"' in tty.expect("Continue with")
