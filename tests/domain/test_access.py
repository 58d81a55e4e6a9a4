import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from laneway.domain.access import Standing, standing
from laneway.domain.conversation import Conversation
from laneway.domain.rules import Account, Binding, Rules

PEOPLE = {"slack:work/U1": "alice"}


def said_by(sender, **more):
    return Conversation("slack", "work", "C1", sender, **more)


def rules(allow=(), admins=(), *bindings, **more):
    account = Account("slack", allow=frozenset(allow), admins=frozenset(admins))
    return Rules(
        ("coder",),
        accounts={"work": account},
        bindings=bindings,
        people=PEOPLE,
        platforms_with_teams=frozenset({"slack"}),
        **more,
    )


@pytest.mark.parametrize(
    ("allow", "admins", "sender", "expected"),
    [
        ([], [], "U1", Standing.STRANGER),
        (["U2"], [], "U2", Standing.MEMBER),
        (["U2"], [], "u2", Standing.STRANGER),
        (["U2"], [], "*", Standing.STRANGER),
        (["*"], [], "U2", Standing.MEMBER),
        (["alice"], [], "U1", Standing.MEMBER),
        ([], ["alice"], "U1", Standing.ADMIN),
        ([], ["U1"], "U1", Standing.ADMIN),
        (["alice"], ["alice"], "alice", Standing.STRANGER),
    ],
)
def test_an_accounts_lists(allow, admins, sender, expected):
    assert standing(rules(allow, admins), said_by(sender)) is expected


def test_lists_hold_for_one_account_on_one_platform():
    open_to_all = rules(["*"], ["*"])
    for change in ({"account": "other"}, {"platform": "discord"}):
        assert standing(open_to_all, replace(said_by("U1"), **change)) is Standing.STRANGER


def test_the_nearest_allow_list_decides_and_admins_add_up():
    category = Binding(1, chat="STAFF", allow=frozenset({"U3"}), admins=frozenset({"U4"}))
    thread = Binding(2, chat="C1", thread="2", allow=frozenset({"U2"}))
    config = rules(["*"], ["U5"], category, thread)

    def standings(thread):
        senders = ["U2", "U3", "U4", "U5"]
        return [standing(config, said_by(s, thread=thread, category="STAFF")).name for s in senders]

    assert standings("1") == ["BARRED", "MEMBER", "ADMIN", "ADMIN"]
    assert standings("2") == ["MEMBER", "BARRED", "ADMIN", "ADMIN"]
    assert standing(config, said_by("U4")) is Standing.MEMBER


def test_an_empty_allow_list_keeps_everyone_out():
    config = rules(["*"], [], Binding(1, chat="C1", allow=frozenset()))
    assert standing(config, said_by("U2")) is Standing.BARRED


def test_a_bot_is_let_in_only_by_its_id():
    assert standing(rules(["*"], ["*"]), said_by("B1"), bot=True) is Standing.BARRED
    assert standing(rules(["B1"]), said_by("B1"), bot=True) is Standing.MEMBER


def test_pairing_cannot_add_a_second_person_to_main_unless_that_is_meant():
    stranger = said_by("U2", direct=True)
    assert standing(rules(["U1"], dm_scope="main"), stranger) is Standing.BARRED
    assert standing(rules(["U1"], dm_scope="main", share_main=True), stranger) is Standing.STRANGER


SENDERS = ["U1", "U2", "u2", "U2 ", "alice", "slack:U2", "work/U2"]
lists = st.frozensets(st.sampled_from([*SENDERS, "*"]), max_size=3)
bindings = st.builds(
    Binding,
    st.integers(1, 9),
    account=st.sampled_from([None, "work", "other"]),
    chat=st.sampled_from([None, "C1", "C2"]),
    peer=st.none() | st.sampled_from(SENDERS),
    allow=st.none() | lists,
    admins=lists,
)
configs = st.builds(lambda a, b, c: rules(a, b, *c), lists, lists, st.lists(bindings, max_size=3))
conversations = st.builds(said_by, st.sampled_from(SENDERS), direct=st.booleans())


@given(configs, conversations, st.booleans())
def test_nobody_gets_in_without_being_named(config, conversation, bot):
    names = {"U1": {"U1", "alice"}, "alice": set()}.get(conversation.sender, {conversation.sender})
    names |= set() if bot else {"*"}
    sources = [config.accounts["work"], *config.bindings]
    found = standing(config, conversation, bot=bot)

    if not any(names & source.admins for source in sources):
        assert found < Standing.ADMIN
        if not any(names & (source.allow or set()) for source in sources):
            assert found < Standing.MEMBER


@given(configs, conversations)
def test_an_anonymous_sender_is_always_barred(config, conversation):
    assert standing(config, conversation, anonymous=True) is Standing.BARRED


@given(configs, conversations, bindings, st.sampled_from([{"account": "other"}, {"chat": "C2"}]))
def test_a_binding_for_somewhere_else_changes_nothing(config, conversation, binding, elsewhere):
    widened = replace(config, bindings=(replace(binding, **elsewhere), *config.bindings))
    assert standing(widened, conversation) is standing(config, conversation)
