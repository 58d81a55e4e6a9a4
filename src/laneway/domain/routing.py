"""One pure function from a conversation to its agent, session, lane and address."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain import keys
from laneway.domain.conversation import Address, Conversation
from laneway.domain.keys import Audience, LaneKey, SessionKey
from laneway.domain.rules import Binding, DmScope, Rules, Split, Threads, Watch
from laneway.domain.trace import Trace


class Placement(Struct, frozen=True):
    """Where a conversation belongs, whichever agent serves it."""

    audience: Audience
    scope: DmScope | Threads
    """The setting that shaped the session."""
    place: str
    """The part of the lane key after the agent's name."""
    inherits: bool
    """Its lane may read the finished turns of the session's other lanes."""
    threaded: bool
    """Its lane is one thread, not the whole chat."""
    why_session: str
    why_lane: str


class Route(Struct, frozen=True):
    agents: tuple[str, ...]
    """Those that answer. Each has its own session and lane."""
    offered: tuple[str, ...]
    """Those that a sender may ask for by name."""
    handed_over: bool
    """The agent has taken over in the chat, so it may read the other agents' lanes there."""
    listens: bool
    split: Split | None
    watch: Watch | None
    placement: Placement
    address: Address
    why_agent: str
    why_address: str
    projects: tuple[str, ...] = ()
    """Those that a sender may pick."""
    usual_project: str | None = None
    """A binding's first. Without one, each agent has its own default."""

    def session(self, agent: str) -> SessionKey:
        return keys.session_key(agent, self.placement.audience)

    def lane(self, agent: str) -> LaneKey:
        return keys.lane_key(agent, self.placement.place)

    def trace(self) -> Trace:
        at = self.placement
        return Trace(agent=self.why_agent, session=at.why_session, lane=at.why_lane)

    def in_chapter(self, chapter: int) -> "Route":
        """The same route after `new` has started the session afresh."""
        if chapter == 1:
            return self
        audience = keys.in_chapter(self.placement.audience, chapter)
        return replace(self, placement=replace(self.placement, audience=audience))


def route(
    rules: Rules,
    conversation: Conversation,
    stored: Mapping[Address, str],
    *,
    overheard: bool = False,
) -> Route:
    """Route a conversation. `stored` holds the agents chosen in chats by command or by name.

    `overheard` is for a message that doesn't address the bot, under `listen = "all"`.
    """
    bindings = rules.bindings_for(conversation)
    address = conversation.address

    naming = next((binding for binding in bindings if binding.agents), None)
    agents = naming.agents if naming and naming.agents else rules.agents[:1]
    why_agent = f"named by {naming}" if naming else "the default: the first agent in the config"
    on_call = next((binding.on_call for binding in bindings if binding.on_call is not None), ())
    offered = tuple(dict.fromkeys(agents + on_call))

    # A thread that the config binds is more specific than a choice made for its whole chat.
    chosen_for = [address] if naming and naming.thread else [address, address.whole_chat]
    # At a terminal, the operator can name any agent.
    choosable = rules.agents if stored and rules.traits_at(address).operator_only else offered
    chosen_at = next((at for at in chosen_for if stored.get(at) in choosable), None)
    if chosen_at:
        agents, why_agent = (stored[chosen_at],), "chosen here, by name or with the agent command"

    if conversation.direct:
        placement = _place_direct(rules, conversation)
    else:
        placement = _place_in_chat(rules, conversation, bindings, overheard)

    projects = next((binding.projects for binding in bindings if binding.projects), ())
    if rules.projects and rules.traits_at(address).operator_only:
        pickable = rules.projects
    else:
        pickable = projects or rules.projects[:1]

    return Route(
        agents=agents,
        offered=offered,
        # A thread's own turns reach its new agent as background in any case.
        handed_over=chosen_at == address.whole_chat,
        listens=next((binding.listen for binding in bindings if binding.listen), None) == "all",
        split=next((binding.split for binding in bindings if binding.split), None),
        watch=next((binding.watch for binding in bindings if binding.watch), None),
        placement=placement,
        address=address,
        why_agent=why_agent,
        why_address=_why_address(conversation),
        projects=pickable,
        usual_project=projects[0] if projects else None,
    )


def placement_of(rules: Rules, conversation: Conversation) -> Placement:
    """The part of a route that needs no agent."""
    if conversation.direct:
        return _place_direct(rules, conversation)
    return _place_in_chat(rules, conversation, rules.bindings_for(conversation), False)


def _place_direct(rules: Rules, conversation: Conversation) -> Placement:
    own_scope = rules.account_of(conversation).dm_scope
    scope = own_scope or rules.dm_scope
    account = keys.join(conversation.platform, conversation.account)
    peer = f"{account}:direct:{keys.encode(conversation.sender)}"
    # An account's own scope stays inside the account, so it can't pull in another's sessions.
    prefix = f"{account}:" if own_scope else ""

    if scope == "main":
        audience = f"{prefix}main"
    elif scope == "per-peer":
        audience = f"{prefix}direct:{rules.person_of(conversation)}"
    elif scope == "per-channel-peer" and not own_scope:
        audience = rules.identity_of(conversation).replace(":", ":direct:")
    else:
        audience = peer

    if conversation.thread is None:
        place, why_lane = audience, "a direct message runs in its session's one lane"
    else:
        # Thread ids repeat across the chats that a wide scope joins.
        origin = peer if audience == peer else f"{audience}:via:{peer}"
        place = f"{origin}:thread:{keys.encode(conversation.thread)}"
        why_lane = "a thread in a direct message has its own lane"

    source = f"account {conversation.account}" if own_scope else "[sessions]"
    return Placement(
        audience=Audience(audience),
        scope=scope,
        place=place,
        inherits=True,
        threaded=conversation.thread is not None,
        why_session=f'dm_scope = "{scope}", from {source}',
        why_lane=why_lane,
    )


def _place_in_chat(
    rules: Rules, conversation: Conversation, bindings: list[Binding], overheard: bool
) -> Placement:
    mode, source = _threads_mode(rules, conversation, bindings)
    chat_id = conversation.former_chat or conversation.chat
    chat = keys.join(conversation.platform, conversation.account, "chat", chat_id)
    thread_id = conversation.thread or conversation.opens
    thread = f"{chat}:thread:{keys.encode(thread_id)}" if thread_id else None
    audience = thread if thread and conversation.thread and mode == "separate" else chat

    if overheard:
        place, why_lane = f"{audience}:listen", "overheard messages share one listening lane"
    elif mode == "serial":
        place, why_lane = chat, "serial: the whole channel is one lane"
    elif thread is None:
        place, why_lane = chat, "no thread can open here, so the lane is the chat"
    elif conversation.thread is None:
        place, why_lane = thread, "a top-level message runs in the thread that its answer opens"
    else:
        place, why_lane = thread, "each thread has its own lane"

    return Placement(
        audience=Audience(audience),
        scope=mode,
        place=place,
        inherits=mode != "separate",
        threaded=place == thread,
        why_session=f'threads = "{mode}", {source}',
        why_lane=why_lane,
    )


def _threads_mode(
    rules: Rules, conversation: Conversation, bindings: list[Binding]
) -> tuple[Threads, str]:
    if conversation.private and conversation.thread:
        return "separate", "because a private thread shares nothing"
    for binding in bindings:
        if binding.threads:
            return binding.threads, f"from {binding}"
    if mode := rules.account_of(conversation).threads:
        return mode, f"from account {conversation.account}"
    return rules.threads, "from [sessions]"


def _why_address(conversation: Conversation) -> str:
    if conversation.thread:
        return "the thread that the message is in"
    if conversation.address.thread:
        return "a new thread under the message"
    return "the chat that the message is in, unthreaded"
