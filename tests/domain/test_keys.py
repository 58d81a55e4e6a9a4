import pytest
from hypothesis import given
from hypothesis import strategies as st

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.rules import identity

ids = st.text(min_size=1) | st.text(":/%3Aa_ \n", min_size=1)


@given(st.lists(ids, min_size=1, max_size=5))
def test_a_key_gives_back_its_parts(parts):
    assert keys.split(keys.join(*parts)) == parts


@given(ids)
def test_an_encoded_id_is_printable_and_holds_no_separator(part):
    encoded = keys.encode(part)
    assert encoded.isascii()
    assert encoded.isprintable()
    assert set(encoded).isdisjoint(":/ ")


@given(ids, ids, ids, st.none() | ids)
def test_an_address_survives_being_written_down(platform, account, chat, thread):
    address = Address(platform, account, chat, thread)
    assert Address.parse(str(address)) == address


@given(ids, st.lists(ids, min_size=1, max_size=4))
def test_a_session_key_gives_back_its_agent_and_is_never_a_lane_key(agent, parts):
    audience = keys.Audience(keys.join(*parts))
    key = keys.session_key(agent, audience)

    assert keys.parse_session_key(key) == (agent, audience)
    assert key.startswith("agent:")
    assert keys.lane_key(agent, audience).startswith("lane:")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("a:b", "c"), ("a", "b:c")),
        (("telegram", "a_b"), ("telegram", "a:b")),
        (("a%3Ab",), ("a:b",)),
        (("U1",), ("u1",)),
        (("1700.10",), ("1700.1",)),
        (("\u00e9",), ("e\u0301",)),
        (("a\n",), ("a",)),
    ],
)
def test_lookalike_ids_give_different_keys(one, other):
    assert keys.join(*one) != keys.join(*other)


def test_a_slash_cannot_move_between_a_team_and_its_user():
    assert identity("slack", "T/1", "U") != identity("slack", "T", "1/U")


@pytest.mark.parametrize("text", ["", "slack:work", "slack::C1", "slack:work:C1:", "a:b:c:d:e"])
def test_a_malformed_address_is_refused(text):
    with pytest.raises(ValueError, match="PLATFORM:ACCOUNT:CHAT"):
        Address.parse(text)
