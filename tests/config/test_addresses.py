"""Addresses, people and links, as people type them."""

import tomllib
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.config.advice import advise
from laneway.config.load import parse_config
from laneway.config.platforms import DESCRIPTORS, as_typed, parse_address, parse_link
from laneway.config.problems import ConfigError
from laneway.domain.access import Standing, admin_ids, standing
from laneway.domain.conversation import Address, Conversation
from laneway.domain.links import Link
from laneway.domain.routing import route

servers = st.builds(
    "{}{}".format,
    st.sampled_from(["example.org", "localhost", "10.0.0.1", "[::1]", "[2001:db8::8448]", "new"]),
    st.sampled_from(["", ":8448", ":2"]),
)
localparts = st.text("aZ09._=-/+%3A$!", min_size=1, max_size=6)
hashes = st.text("aZ09-_+/", min_size=1, max_size=8)
users = st.builds("@{}:{}".format, localparts, servers)
# From room version 12, a room's id names no server. Before version 3, an event's id did.
rooms = st.builds("!{}:{}".format, localparts, servers) | hashes.map("!{}".format)
aliases = st.builds("#{}:{}".format, localparts, servers)
events = hashes.map("${}".format) | st.builds("${}:{}".format, localparts, servers)
chats = rooms | rooms.map("{}+group".format) | aliases
addresses = st.builds(Address, st.just("matrix"), st.just("home"), chats, st.none() | events)
anything = st.text(min_size=1) | st.text(":/%3Aa_ \n", min_size=1)


def config_with(**more):
    account = {"platform": "matrix", "api_url": "http://127.0.0.1:1", "token": "t"}
    account |= more.pop("account", {})
    agents = {"a": {"preset": "demo"}, "b": {"preset": "demo"}}
    return parse_config({"agents": agents, "accounts": {"home": account}, **more}, Path("/l.toml"))


@given(addresses)
def test_a_matrix_address_is_shown_as_typed_and_read_in_either_form(address):
    typed = ":".join(filter(None, ["matrix", "home", address.chat, address.thread]))
    assert as_typed(address) == as_typed(str(address)) == typed
    assert parse_address(typed) == parse_address(str(address)) == address
    assert Address.parse(str(address)) == address


@given(st.sampled_from(["slack", "telegram", "discord", "local"]), anything, st.none() | anything)
def test_other_addresses_are_read_as_they_are_stored(platform, chat, thread):
    address = Address(platform, "work", chat, thread)
    assert parse_address(str(address)) == parse_address(as_typed(address)) == address
    assert as_typed(address).isprintable()
    if platform == "local":
        assert as_typed(address) == str(address)


@pytest.mark.parametrize("platform", DESCRIPTORS)
def test_the_example_in_an_error_is_an_address(platform):
    with pytest.raises(ValueError, match="PLATFORM:ACCOUNT:CHAT") as refusal:
        parse_address(f"{platform}:work")
    assert parse_address(str(refusal.value).split('"')[1]).platform == platform


# A shell turns "!room:example.org:$event" into the first of these.
@pytest.mark.parametrize("ids", ["!room:example.org:", "!room:", "@alice:example.org", "room", "!"])
def test_what_is_no_matrix_room_is_refused(ids):
    with pytest.raises(ValueError, match=r"matrix:work:!room:example\.org"):
        parse_address(f"matrix:home:{ids}")


@settings(max_examples=40)
@given(st.lists(users, min_size=3, max_size=3, unique=True), rooms, events)
def test_a_config_takes_matrix_ids_as_they_are(people, room, thread):
    alice, bob, _ = people
    config = config_with(
        account={"allow": [bob], "admins": ["alice"]},
        people={"alice": [f"matrix:{alice}"]},
        bindings=[{"chat": room, "thread": thread, "agents": "b"}, {"peer": bob, "agents": "b"}],
        schedules=[
            {"name": "s", "every": "1h", "prompt": "p", "to": f"matrix:home:{room}:{thread}"}
        ],
    )
    rules = config.rules
    assert not list(advise(config))
    assert config.schedules[0].address == Address("matrix", "home", room, thread)
    assert admin_ids(rules, "home") == [alice]

    direct = [Conversation("matrix", "home", room, sender, direct=True) for sender in people]
    assert [standing(rules, one) for one in direct] == [
        Standing.ADMIN,
        Standing.MEMBER,
        Standing.STRANGER,
    ]
    assert [route(rules, one, {}).agents for one in direct] == [("a",), ("b",), ("a",)]
    in_thread = Conversation("matrix", "home", room, alice, thread=thread)
    assert route(rules, in_thread, {}).agents == ("b",)


@given(st.lists(st.tuples(rooms, events), min_size=2, max_size=2, unique=True))
def test_different_matrix_threads_never_share_a_lane(places):
    rules = config_with().rules
    one, other = (
        Conversation("matrix", "home", room, "@a:b", thread=root) for room, root in places
    )
    assert route(rules, one, {}).lane("a") != route(rules, other, {}).lane("a")


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ('people.alice = "@alice:example.org"', 'Write "matrix:@alice:example.org"'),
        ('account.allow = "matrix:@a/b:example.org"', 'Write "@a/b:example.org"'),
    ],
)
def test_an_id_in_the_wrong_form_gets_the_right_one(text, fix):
    with pytest.raises(ConfigError) as refusal:
        config_with(**tomllib.loads(text))
    assert fix in str(refusal.value)


def test_a_name_that_only_keeps_someone_out_gets_a_warning():
    assert [one.key[-1] for one in advise(config_with(account={"allow": ["@alice"]}))] == ["allow"]


REAL_IDS = {
    "slack": ("C024BE91L", "1700000000.000100", "W012A3CDE"),
    "telegram": ("-1001234567890", "36", "42"),
    "discord": ("1457510428359004343", "1457510428359004399", "80351110224678912"),
    "matrix": ("!aB3-x_9", "$Rqnc-F-dvnEYJTyHq", "@Bob:example.org:8448"),
}


def on(platform, **more):
    keys = {one.key: f"http://{one.key}.test" for one in DESCRIPTORS[platform].questions}
    accounts = {"work": {"platform": platform, **keys}}
    document = {"agents": {"a": {"preset": "demo"}}, "accounts": accounts, **more}
    return parse_config(document, Path("/l.toml"))


@pytest.mark.parametrize("platform", DESCRIPTORS)
@pytest.mark.parametrize("scope", [{"account": "work"}, {}])
def test_a_binding_selects_by_id_and_never_by_name(platform, scope):
    chat, thread, peer = REAL_IDS[platform]
    on(platform, bindings=[scope | {"chat": chat, "thread": thread}, scope | {"peer": peer}])
    for name in ("#ops", "ops", "GENERAL", "@ops", "team 2", "#ops:example.org", f"<#{chat}>"):
        named = [{"chat": name}, {"chat": chat, "thread": name}, {"peer": name}]
        with pytest.raises(ConfigError) as refusal:
            on(platform, bindings=[scope | one for one in named])
        faults = {one.key[-1]: one.text for one in refusal.value.problems}
        assert list(faults) == ["chat", "thread", "peer"]
        assert all("`!wh" in text for text in faults.values())


def test_a_terminals_thread_and_a_person_are_selected_by_name():
    bindings = [{"account": "terminal", "chat": "notes"}, {"peer": "al"}]
    assert on("slack", bindings=bindings, people={"al": ["slack:UABCDEFGH"]}).bindings


def test_an_id_of_another_platform_is_refused():
    with pytest.raises(ConfigError, match="not a chat's id on Telegram"):
        on("telegram", bindings=[{"account": "work", "chat": "C024BE91L"}])


@pytest.mark.parametrize(
    ("to", "is_taken"),
    [
        ("slack:work:#ops", False),
        ("slack:work:C024BE91L:p1700000000000100", False),
        ("discord:work:general", False),
        ("telegram:work:-100123:Releases", False),
        ("telegram:work:@news", True),
        ("matrix:work:#ops:example.org", True),
    ],
)
def test_an_address_takes_a_name_only_where_the_platform_looks_it_up(to, is_taken):
    hooks = {"ci": {"to": to, "prompt": "p", "secret": "s"}}
    with nullcontext() if is_taken else pytest.raises(ConfigError, match="'s id on"):
        on(to.partition(":")[0], webhooks=hooks)


@given(
    st.sampled_from(["https://matrix.to/#/", "matrix.to/#/", "https://chat.example/web/#/room/"]),
    rooms | aliases,
    events,
    st.sampled_from(["", "!#$:"]),
    st.sampled_from(["", "?via=example.org&via=[::1]:8448"]),
)
def test_a_link_gives_its_event_however_the_client_encodes_it(start, room, event, kept, query):
    url = f"{start}{quote(room, kept)}/{quote(event, kept)}{query}"
    assert parse_link(url) == parse_link(f"<{url}>") == Link("matrix", event, None, "!")


@pytest.mark.parametrize("path", ["@alice:example.org", "!room:example.org?via=a/$b", "#a:b/c"])
def test_a_link_to_a_person_or_a_room_is_not_one_to_a_message(path):
    assert parse_link(f"https://matrix.to/#/{path}") is None


def test_a_new_platform_takes_no_name_from_a_config_that_does_not_use_it():
    people = {"matrix": ["telegram:42"]}
    document = {"agents": {"a": {"preset": "demo"}}, "people": people}
    assert parse_config(document, Path("/l.toml")).rules.people == {"telegram:42": "matrix"}
    with pytest.raises(ConfigError, match="reserved"):
        config_with(people=people)
