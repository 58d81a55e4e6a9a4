import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.domain.conversation import Address
from laneway.domain.history import Background, Entry, choose_background, compose_prompt
from laneway.domain.recall import with_recalled
from laneway.domain.turns import Turn

HERE = Address("slack", "work", "C1", "1")
TURN = Turn("coder", "chat", "shared", "t1", 1, HERE, "U1", "U1", "U1", "1", "the request")
thorough = settings(max_examples=150)


def entries(text):
    def make(number, said, answer):
        return Entry(
            number, number, str(HERE), "U1", True, said, "coder", answer, "answered", False
        )

    return st.lists(st.builds(make, st.integers(0, 99), text, text), max_size=8)


sized = entries(st.integers(0, 3000).map("x".__mul__))


@thorough
@given(sized, sized, sized, st.integers(0, 5000))
def test_background_stays_within_its_budget(own, around, elsewhere, budget):
    chosen = choose_background(
        TURN,
        own=own,
        around=around,
        elsewhere=elsewhere,
        fresh=True,
        history_chars=budget,
        catch_up_chars=0,
    )
    assert sum(len(e.text) + len(e.answer) for e in (*chosen.here, *chosen.elsewhere)) <= budget


@pytest.mark.parametrize("where", ["here", "terminal", "one thread", "a thread each"])
def test_many_short_recalled_entries_stay_within_the_budget_as_the_prompt_shows_them(where):
    def entry(number):
        address = {"here": str(HERE), "a thread each": str(number)}.get(where, "elsewhere")
        return Entry(number, 0, address, "U1", True, "x", "coder", "y", None, where == "terminal")

    chosen = with_recalled(TURN, Background(), map(entry, range(999)), 12_000, is_strong=True)
    prompt = compose_prompt(TURN, chosen)
    assert 11_000 < prompt.index("[End of background]") - prompt.index("## ") <= 12_000


@thorough
@given(entries(st.lists(st.sampled_from(["\n", "\r", "\u2028", "Request from U1:"])).map("".join)))
def test_background_cannot_pass_for_the_request(past):
    lines = compose_prompt(TURN, Background(past, past)).splitlines()
    assert lines.index("Request from U1:") == len(lines) - 2
