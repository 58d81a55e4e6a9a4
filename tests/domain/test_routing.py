from itertools import product
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from laneway.domain.conversation import Address, Conversation
from laneway.domain.routing import route
from laneway.domain.rules import Account, Binding, DmScope, Rules, Split, Threads

RULES = Rules(
    agents=("coder", "writer", "tester"),
    accounts={"work": Account("slack"), "a": Account("telegram"), "b": Account("telegram")},
    people={"slack:work/U1": "alice", "telegram:7": "alice"},
    platforms_with_teams=frozenset({"slack"}),
)
TOP = Conversation("slack", "work", "C1", "U2", opens="1700.1")
REPLY = Conversation("slack", "work", "C1", "U3", thread="1700.1")
CHANNEL = "slack:work:chat:C1"
THREAD = f"{CHANNEL}:thread:1700.1"


def direct(platform, account, sender, **more):
    return Conversation(platform, account, f"D{sender}", sender, direct=True, **more)


def routed(conversation, stored=(), overheard=False, **changes):
    return route(replace(RULES, **changes), conversation, dict(stored), overheard=overheard)


def keys_of(conversation, **changes):
    found = routed(conversation, **changes)
    return found.session("coder"), found.lane("coder")


@pytest.mark.parametrize(
    ("scope", "who", "audience"),
    [
        ("main", ("telegram", "a", "42"), "main"),
        ("per-peer", ("telegram", "a", "42"), "direct:telegram:42"),
        ("per-peer", ("slack", "work", "42"), "direct:slack:work/42"),
        ("per-peer", ("telegram", "a", "7"), "direct:alice"),
        ("per-peer", ("slack", "work", "U1"), "direct:alice"),
        ("per-peer", ("slack", "other", "U1"), "direct:slack:other/U1"),
        ("per-peer", ("telegram", "a", "alice"), "direct:telegram:alice"),
        ("per-channel-peer", ("telegram", "a", "7"), "telegram:direct:7"),
        ("per-channel-peer", ("telegram", "b", "7"), "telegram:direct:7"),
        ("per-channel-peer", ("slack", "work", "U1"), "slack:direct:work/U1"),
        ("per-account-channel-peer", ("telegram", "a", "7"), "telegram:a:direct:7"),
        ("per-account-channel-peer", ("slack", "work", "U:1"), "slack:work:direct:U%3A1"),
    ],
)
def test_a_direct_message_by_scope(scope, who, audience):
    conversation = direct(*who, opens="1")
    assert keys_of(conversation, dm_scope=scope) == (
        f"agent:coder:{audience}",
        f"lane:coder:{audience}",
    )
    assert routed(conversation, dm_scope=scope).address == Address(*who[:2], f"D{who[2]}")


def test_by_default_one_user_of_two_bots_has_two_sessions_and_two_addresses():
    first, second = (routed(direct("telegram", bot, "42")) for bot in "ab")
    assert first.session("coder") != second.session("coder")
    assert (first.address.account, second.address.account) == ("a", "b")


def test_a_shared_session_still_answers_each_person_where_they_asked():
    first = routed(direct("telegram", "a", "42"), dm_scope="main")
    second = routed(direct("slack", "work", "U2"), dm_scope="main")
    assert first.session("coder") == second.session("coder")
    assert (str(first.address), str(second.address)) == ("telegram:a:D42", "slack:work:DU2")


@pytest.mark.parametrize("scope", get_args(DmScope))
def test_an_accounts_own_scope_stays_inside_the_account(scope):
    accounts = {"a": Account("telegram", dm_scope=scope)}
    session, _ = keys_of(direct("telegram", "a", "7"), accounts=accounts, dm_scope=scope)
    assert session.startswith("agent:coder:telegram:a:")


def test_a_thread_in_a_direct_message_has_its_own_lane_in_the_same_session():
    plain = routed(direct("slack", "work", "U1"))
    threaded = routed(direct("slack", "work", "U1", thread="1"))
    assert threaded.session("coder") == plain.session("coder")
    assert threaded.lane("coder") != plain.lane("coder")
    assert threaded.placement.inherits
    assert threaded.address.thread == "1"


@pytest.mark.parametrize(
    ("mode", "conversation", "audience", "place", "inherits"),
    [
        ("shared", TOP, CHANNEL, THREAD, True),
        ("shared", REPLY, CHANNEL, THREAD, True),
        ("separate", TOP, CHANNEL, THREAD, False),
        ("separate", REPLY, THREAD, THREAD, False),
        ("serial", TOP, CHANNEL, CHANNEL, True),
        ("serial", REPLY, CHANNEL, CHANNEL, True),
        ("shared", replace(REPLY, private=True), THREAD, THREAD, False),
        ("serial", replace(REPLY, private=True), THREAD, THREAD, False),
    ],
)
def test_a_channel_by_mode(mode, conversation, audience, place, inherits):
    found = routed(conversation, threads=mode)
    assert found.session("coder") == f"agent:coder:{audience}"
    assert found.lane("coder") == f"lane:coder:{place}"
    assert found.placement.inherits is inherits
    assert found.address == Address("slack", "work", "C1", "1700.1")


@pytest.mark.parametrize("mode", get_args(Threads))
def test_where_no_thread_can_open_the_lane_is_the_chat(mode):
    conversation = replace(TOP, opens=None)
    assert keys_of(conversation, threads=mode)[1] == f"lane:coder:{CHANNEL}"
    assert routed(conversation, threads=mode).address.thread is None


def test_overheard_messages_share_a_lane_and_keep_their_addresses():
    first, second = (routed(replace(TOP, opens=n), overheard=True) for n in "12")
    assert first.lane("coder") == second.lane("coder") != routed(TOP).lane("coder")
    assert (first.address.thread, second.address.thread) == ("1", "2")


def test_a_chat_with_a_new_id_keeps_its_keys_and_bindings_and_is_answered_at_the_new_one():
    before = Conversation("telegram", "a", "-1", "42")
    after = replace(before, chat="-1001", former_chat="-1")
    assert keys_of(after) == keys_of(before)
    found = routed(after, bindings=(Binding(1, chat="-1", agents=("writer",)),))
    assert (found.agents, found.address.chat) == (("writer",), "-1001")


WIDEST_FIRST = [
    {},
    {"platform": "slack"},
    {"account": "work"},
    {"chat": "CATEGORY"},
    {"chat": "C1"},
    {"chat": "C1", "thread": "1700.1"},
]


@given(st.lists(st.integers(0, len(WIDEST_FIRST) - 1), min_size=1, unique=True))
def test_the_most_specific_binding_wins_in_any_order(levels):
    bindings = tuple(
        Binding(number, agents=(f"agent{level}",), **WIDEST_FIRST[level])
        for number, level in enumerate(levels, 1)
    )
    found = routed(replace(REPLY, category="CATEGORY"), bindings=bindings)
    assert found.agents == (f"agent{max(levels)}",)
    assert f"binding {levels.index(max(levels)) + 1} " in found.why_agent


@pytest.mark.parametrize(
    "selectors",
    [
        {"platform": "telegram"},
        {"account": "a"},
        {"chat": "c1"},
        {"chat": "C1", "thread": "1700.10"},
        {"peer": "U3"},
    ],
)
def test_a_binding_for_somewhere_else_does_nothing(selectors):
    assert routed(REPLY, bindings=(Binding(1, agents=("writer",), **selectors),)) == routed(REPLY)


def test_a_wider_binding_gives_what_a_narrower_one_leaves_unset():
    wide = Binding(1, account="work", agents=("tester",), threads="serial", split=Split(pause=9))
    narrow = Binding(2, chat="C1", agents=("writer", "coder"), listen="all")
    found = routed(TOP, bindings=(wide, narrow))
    assert (found.agents, found.listens) == (("writer", "coder"), True)
    assert (found.placement.scope, found.split) == ("serial", Split(pause=9))


def test_a_peer_binding_follows_a_person_across_platforms():
    bindings = (Binding(1, peer="alice", agents=("writer",)),)
    senders = [("slack", "work", "U1"), ("telegram", "a", "7"), ("telegram", "a", "alice")]
    agents = [routed(direct(*who), bindings=bindings).agents[0] for who in senders]
    assert agents == ["writer", "writer", "coder"]


@pytest.mark.parametrize(
    ("stored", "agent"),
    [
        ({REPLY.address.whole_chat: "writer"}, "writer"),
        ({REPLY.address.whole_chat: "writer", REPLY.address: "coder"}, "coder"),
        ({REPLY.address: "tester"}, "coder"),
        ({replace(REPLY.address, account="other"): "writer"}, "coder"),
        ({replace(REPLY.address, thread="2"): "writer"}, "coder"),
    ],
)
def test_a_stored_choice_counts_only_here_and_among_the_agents_on_offer(stored, agent):
    assert routed(REPLY, stored, bindings=(Binding(1, on_call=("writer",)),)).agents == (agent,)


# Ids that imitate the words and the separators of keys.
WORDS = ["direct", "chat", "thread", "main", "new", "via", "listen", "alice", "telegram", "2"]
hostile_ids = st.builds(
    str.join,
    st.sampled_from([":", "%3A", "/", "_"]),
    st.lists(st.sampled_from([*WORDS, "Alice", "한"]), min_size=1, max_size=3),
)
PLATFORM_OF = {"chat": "slack", "main": "slack", "thread": "telegram", "new": "telegram"}
accounts = st.fixed_dictionaries(
    {
        name: st.builds(
            Account,
            st.just(platform),
            team=st.none() | st.just("T"),
            dm_scope=st.none() | st.sampled_from(get_args(DmScope)),
            threads=st.none() | st.sampled_from(get_args(Threads)),
        )
        for name, platform in PLATFORM_OF.items()
    }
)


def every_conversation(ids):
    """Each way to spread a few ids, and joins of them, over a conversation's fields."""
    first, second = ids
    ids = [first, second, f"{first}:thread:{second}", f"{first}:new:2", "alice"]
    for (account, platform), one, thread in product(PLATFORM_OF.items(), ids, [None, *ids[:3]]):
        yield Conversation(platform, account, f"D{one}", one, direct=True, thread=thread)
        yield Conversation(platform, account, one, first, opens=thread)
        yield Conversation(platform, account, one, second, thread=thread)
        if thread:
            yield Conversation(platform, account, one, first, thread=f"p{thread}", private=True)


def intended(rules, conversation, overheard):
    """The session and the lane that the rules call for, as tuples, which no id can confuse."""
    c, account = conversation, rules.accounts[conversation.account]
    if c.direct:
        user = (c.platform, (account.team or c.account) if c.platform == "slack" else "", c.sender)
        linked = user in [("slack", "T", "alice"), ("telegram", "", "2")]
        scope = account.dm_scope or rules.dm_scope
        who = {
            "main": (),
            "per-peer": "alice" if linked else user,
            "per-channel-peer": user,
            "per-account-channel-peer": (c.account, c.sender),
        }[scope]
        session = ("direct", account.dm_scope and c.account, scope, who)
        return session, ((c.account, c.chat, "direct", c.thread) if c.thread else session)
    mode = "separate" if c.private else account.threads or rules.threads
    session = (c.account, c.chat, c.thread if mode == "separate" else None)
    if overheard:
        return session, ("listening", session)
    return session, (c.account, c.chat, None if mode == "serial" else c.thread or c.opens)


@pytest.mark.parametrize(("scope", "mode"), list(product(get_args(DmScope), get_args(Threads))))
@settings(max_examples=12)
@given(accounts, st.tuples(hostile_ids | st.just("2"), hostile_ids))
def test_conversations_share_a_key_exactly_when_they_should(scope, mode, accounts, ids):
    people = {"slack:T/alice": "alice", "telegram:2": "alice"}
    rules = Rules(
        ("a",),
        dm_scope=scope,
        threads=mode,
        accounts=accounts,
        people=people,
        platforms_with_teams=RULES.platforms_with_teams,
    )
    sessions, lanes = set(), set()
    for conversation, overheard in product(every_conversation(ids), [False, True]):
        found = route(rules, conversation, {}, overheard=overheard)
        session, lane = intended(rules, conversation, overheard)

        assert found == route(replace(rules), replace(conversation), {}, overheard=overheard)
        assert found.address == conversation.address
        for agent in ("a", "a:direct"):
            lanes.add((found.lane(agent), (agent, lane)))
            for chapter in (1, 2):
                sessions.add((found.in_chapter(chapter).session(agent), (agent, session, chapter)))

    for pairs in (sessions, lanes):
        found_keys, meanings = map(set, zip(*pairs, strict=True))
        assert len(found_keys) == len(meanings) == len(pairs)
