"""The schema. Times are seconds since the epoch, and an address is stored as its text."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    literal_column,
)

from laneway.domain.conversation import TERMINAL_ACCOUNT, TERMINAL_PLATFORM
from laneway.domain.turns import HOLDS_LANE, OPEN, RETRYABLE
from laneway.store.sql.columns import Prose, Serial, among, key, partial_index, required

metadata = MetaData()

# What became of each recent message. The key is what makes a second delivery harmless.
messages = Table(
    "messages",
    metadata,
    key("account"),
    key("chat"),
    key("id"),
    required("address"),
    required("sender"),
    required("verdict"),
    required("reason"),
    required("sent_at", Double),
    required("received_at", Double),
    # A checksum of its latest text, which tells an edit from a repeat.
    Column("wording", BigInteger),
    Column("edited_at", Double),
    Index("messages_by_age", "received_at"),
    sqlite_with_rowid=False,
)
_IGNORED = ("denied", "not_addressed", "too_large", "too_many", "unreadable", "failed")
was_ignored = among(messages.c.verdict, _IGNORED)
partial_index("ignored_messages", messages.c.received_at, where=was_ignored)

# What people and chats are called, for the console.
names = Table(
    "names",
    metadata,
    key("key"),
    required("name", Prose),
    required("seen_at", Double),
    sqlite_with_rowid=False,
)

# One message's words in another's request, in the same chat. It holds ids alone.
reuses = Table(
    "reuses",
    metadata,
    key("account"),
    key("chat"),
    key("source"),
    key("used_by"),
    key("how"),
    required("at", Double),
    Index("reuses_by_user", "used_by"),
    sqlite_with_rowid=False,
)

turns = Table(
    "turns",
    metadata,
    key("id", Serial),
    required("state"),
    required("worker"),
    required("agent"),
    required("audience"),
    required("scope"),
    required("place"),
    required("chapter", Integer),
    required("address"),
    required("owner"),
    required("sender"),
    required("speaker", Prose),
    Column("message_id", Text),
    required("text", Prose),
    required("attachments", JSON),
    required("quote", Prose),
    required("origin"),
    required("options", JSON),
    Column("chain", BigInteger),
    Column("parent", BigInteger),
    required("hops", Integer),
    required("resumes", Integer),
    Column("awaited_by", Text),
    Column("note", Prose),
    Column("cause", Text),
    Column("stop_id", Text),
    Column("stop_note", Prose),
    Column("trace", JSON),
    Column("steering_into", BigInteger),
    Column("joined", BigInteger),
    Column("retried_as", BigInteger),
    Column("erased", Boolean),
    Column("outdated", Boolean),
    required("created_at", Double),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("delivered_at", Double),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("cost", Double),
    Index("turns_by_address", "address", "id"),
    sqlite_autoincrement=True,
)
_holds_lane = among(turns.c.state, HOLDS_LANE)
is_open = among(turns.c.state, OPEN)
is_retryable = among(turns.c.state, RETRYABLE) & turns.c.retried_as.is_(None)
partial_index(
    "one_running_turn_per_lane", turns.c.agent, turns.c.place, where=_holds_lane, unique=True
)
partial_index("open_turns", turns.c.worker, turns.c.id, where=is_open)
partial_index("turns_by_chain", turns.c.chain, where=turns.c.chain.is_not(None))
# The same rows as `is_open`, in words that match none of its indexes. Few turns are open as a rule,
# so PostgreSQL would read such an index whole, and be slow under a backlog. A query by lane, owner
# or id uses this instead, and so gets the index that is made for it.
has_not_ended = turns.c.ended_at.is_(None)
# On PostgreSQL the migration adds `IS NOT NULL` on the first column of each of these two. The
# planner then uses one only for a query on that column.
partial_index("open_turns_by_lane", turns.c.place, turns.c.agent, where=has_not_ended)
partial_index("open_turns_by_owner", turns.c.owner, turns.c.origin, where=has_not_ended)

# The conversation itself: ended turns and background messages. A running turn is not here,
# so no other lane can see it.
history = Table(
    "history",
    metadata,
    key("id", Serial),
    required("at", Double),
    required("audience"),
    required("place"),
    required("chapter", Integer),
    required("address"),
    required("speaker", Prose),
    required("trusted", Boolean),
    required("visiting", Boolean),
    Column("agent", Text),
    Column("turn_id", BigInteger),
    Column("outcome", Text),
    Column("returned_to", Text),
    Column("message_id", Text),
    # Those of an allowed person's remark, which a later request may refer to.
    Column("attachments", JSON),
    required("text", Prose),
    required("answer", Prose),
    # What the agent said between its tool calls. People can read it, and no agent is told it.
    Column("narration", Prose),
    Column("ended_at", Double),
    # The thread was not given the answer: the turn was stopped, or it went to another agent.
    Column("withheld", Boolean),
    Index("history_by_audience", "audience", "id"),
    Index("history_by_place", "place", "chapter", "id"),
    Index("history_by_message", "message_id"),
    sqlite_autoincrement=True,
)
# Only the terminal has no platform to keep its threads, so only its entries pay for this index.
_local = f"{TERMINAL_PLATFORM}:"
_platform = func.substr(history.c.address, literal_column("1"), literal_column(str(len(_local))))
said_at_terminal = _platform == literal_column(f"'{_local}'")
partial_index("terminal_history", history.c.address, history.c.id, where=said_at_terminal)

# What threads were shown beside the history's requests and answers. See `chats/shown.py`.
shown = Table(
    "shown",
    metadata,
    key("id", Serial),
    required("at", Double),
    required("address"),
    required("kind"),
    Column("turn_id", BigInteger),
    Column("message_id", Text),
    Column("speaker", Prose),
    Column("quotes", Boolean),
    required("text", Prose),
    Index("shown_by_address", "address", "at"),
    Index("shown_by_turn", "turn_id"),
    sqlite_autoincrement=True,
)
quotes_others = shown.c.quotes.is_not(None)
partial_index("shown_quoting", shown.c.id, where=quotes_others)

# The search index, which `search_index` explains. A block is named by its first entry's id.
search_blocks = Table(
    "search_blocks",
    metadata,
    Column("first", Serial, primary_key=True, autoincrement=False),
    required("last", BigInteger),
    required("unseen"),
)

search_terms = Table(
    "search_terms",
    metadata,
    key("block", BigInteger),
    key("shard", Integer),
    required("lines"),
)

# What an audience has asked to have remembered. It is kept under its first chapter's name.
notes = Table(
    "notes",
    metadata,
    key("id", Serial),
    required("audience"),
    required("number", Integer),
    required("at", Double),
    required("author", Prose),
    required("owner"),
    required("trusted", Boolean),
    required("session"),
    required("chat"),
    Column("message_id", Text),
    required("text", Prose),
    Index("notes_by_audience", "audience", "id"),
    sqlite_autoincrement=True,
)

# The totals of each session's seats, which take too long to add up for a page of sessions.
sessions = Table(
    "sessions",
    metadata,
    key("key"),
    required("agent"),
    required("scope"),
    required("lanes", BigInteger),
    required("turns", BigInteger),
    required("last_active", Double),
    Index("sessions_by_activity", "last_active", "key"),
    sqlite_with_rowid=False,
)

# One row for each lane that has written to a session.
seats = Table(
    "seats",
    metadata,
    key("session"),
    key("lane"),
    required("agent"),
    required("scope"),
    required("turns", BigInteger),
    required("last_active", Double),
    sqlite_with_rowid=False,
)

# The lanes that hold an agent context. Reclaiming a lane deletes its row, and nothing else.
lanes = Table(
    "lanes",
    metadata,
    key("key"),
    required("agent"),
    required("session"),
    required("chapter", Integer),
    required("node"),
    Column("saved", Text),
    Column("seen", BigInteger),
    Column("noted", BigInteger),
    required("last_active", Double),
    sqlite_with_rowid=False,
)

# What is known of a chat or a thread, and what people have chosen there.
addresses = Table(
    "addresses",
    metadata,
    key("address"),
    required("account"),
    Column("agent", Text),
    Column("choices", JSON),
    Column("former_chat", Text),
    Column("last_turn_at", Double),
    Column("unread_before", Text),
    Column("asked_until", Double),
    sqlite_with_rowid=False,
)
is_terminal_thread = addresses.c.account == literal_column(f"'{TERMINAL_ACCOUNT}'")
partial_index("terminal_threads", addresses.c.last_turn_at, where=is_terminal_thread)

# Those who have addressed the bot in a thread, and whose plain replies there are for it.
followers = Table(
    "followers",
    metadata,
    key("address"),
    key("sender"),
    sqlite_with_rowid=False,
)

# Only sessions and lanes that can have started afresh have a row.
chapters = Table(
    "chapters",
    metadata,
    key("scope"),
    required("current", Integer),
    required("latest", Integer),
    required("last_active", Double),
    sqlite_with_rowid=False,
)

outbox = Table(
    "outbox",
    metadata,
    key("id", Serial),
    required("worker"),
    required("address"),
    required("key"),
    required("kind"),
    Column("turn_id", BigInteger),
    Column("reply_to", Text),
    Column("replaces", Text),
    Column("file_id", BigInteger),
    required("parts_sent", Integer),
    required("created_at", Double),
    Column("refusal", Prose),
    # Why the chat keeps the bot out, while the post waits for that to pass.
    Column("held_because", Prose),
    Column("role", Text),
    Column("posted_as", Text),
    Column("closing", Prose),
    # A fallback's command, until its worker takes it up.
    Column("command", JSON(none_as_null=True)),
    required("text", Prose),
    # A post may be deleted while it is being sent, so its id must not go to another.
    sqlite_autoincrement=True,
)
stays_open = among(outbox.c.role, ("open",))
partial_index("open_posts", outbox.c.turn_id, where=stays_open)
partial_index("pending_posts", outbox.c.worker, where=outbox.c.refusal.is_(None))

files = Table(
    "files",
    metadata,
    key("id", Serial),
    required("created_at", Double),
    required("content", LargeBinary),
    sqlite_autoincrement=True,
)

# What each node is to remove from its lanes' folders: files by how their names start, or an
# agent's transcript by its saved context.
erased_files = Table(
    "erased_files",
    metadata,
    key("lane"),
    key("kind"),
    key("name"),
    required("agent"),
    required("session"),
    required("at", Double),
)

schedules = Table(
    "schedules",
    metadata,
    key("name"),
    required("source"),
    required("agent"),
    required("prompt", Prose),
    required("address"),
    required("timetable", JSON),
    required("sender"),
    required("audience"),
    Column("next_at", Double),
    Column("last_turn", BigInteger),
    required("failures", Integer),
    Column("paused", Boolean),
    Column("ran_at", Double),
    Column("last_run", JSON),
    Index("schedules_by_time", "next_at"),
)

grants = Table(
    "grants",
    metadata,
    key("place"),
    key("chapter", Integer),
    key("agent"),
    key("owner"),
    key("kind"),
    key("subject"),
    required("granted_at", Double),
    Column("asked_in", JSON),
)

# The network hosts that people have opened for an agent: in one lane, or with no place in all.
opened_hosts = Table(
    "opened_hosts",
    metadata,
    key("agent"),
    key("place"),
    key("host"),
    required("opened_at", Double),
    Column("asked_in", JSON),
    sqlite_with_rowid=False,
)

# `store/work/branches.py` explains each column.
pushed_branches = Table(
    "pushed_branches",
    metadata,
    key("id", Serial),
    *map(required, ("agent", "place", "name", "local", "project", "source", "remote", "head")),
    *(required(name, JSON) for name in ("topic", "maker", "told", "handled")),
    required("pushed_at", Double),
    Column("number", Integer),
    required("state"),
    required("rounds", Integer),
    Column("last_turn", BigInteger),
    required("failures", Integer),
    Column("next_at", Double),
    Index("pushed_branches_by_place", "place"),
    Index("pushed_branches_by_time", "next_at"),
    sqlite_autoincrement=True,
)

pairings = Table(
    "pairings",
    metadata,
    key("account"),
    key("sender"),
    required("name", Prose),
    required("code"),
    required("requested_at", Double),
    Column("accepted_at", Double),
)

usage = Table(
    "usage",
    metadata,
    key("day"),
    key("agent"),
    key("owner"),
    required("tokens", BigInteger),
    required("cost", Double),
    # Both are parts of `tokens`. An agent gave no cost for those that are unpriced.
    Column("cached", BigInteger, nullable=False, server_default="0"),
    Column("unpriced", BigInteger, nullable=False, server_default="0"),
    sqlite_with_rowid=False,
)

# What keeps each account from being connected, if anything, as its holder last saw it.
account_problems = Table("account_problems", metadata, key("name"), Column("problem", Prose))

# How far each account has been heard without a gap, for catching up after downtime.
accounts = Table(
    "accounts",
    metadata,
    key("name"),
    required("first_seen", Double),
    required("heard_until", Double),
)

questions = Table(
    "questions",
    metadata,
    key("token"),
    required("turn_id", BigInteger),
    required("question", JSON),
    required("asked_at", Double),
    required("expires_at", Double),
    Column("answer", JSON),
    Column("handed_to", JSON),
    # Set once the agent has been given the answer, or has stopped waiting for it.
    Column("told", Boolean),
    Index("questions_by_turn", "turn_id"),
)

# The commands that an ended turn has left running.
background = Table(
    "background",
    metadata,
    Column("turn_id", BigInteger, primary_key=True, autoincrement=False),
    required("worker"),
    required("commands", JSON),
    required("since", Double),
)

logins = Table("logins", metadata, key("digest"), required("expires_at", Double))

used_tickets = Table("used_tickets", metadata, key("claim"), required("expires_at", Double))

# The rest is used only where several nodes share PostgreSQL.
nodes = Table(
    "nodes",
    metadata,
    key("worker"),
    required("name"),
    required("agents", JSON),
    required("slots", Integer),
    required("settings"),
    required("draining", Boolean),
    required("has_left", Boolean),
    required("joined_at", Double),
    required("configured_at", Double),
    required("renewed_at", Double),
    required("expires_at", Double),
)

# The number of each node's last write. It is apart from the lease, which must never wait for one.
receipts = Table(
    "receipts",
    metadata,
    Column("worker", ForeignKey(nodes.c.worker, ondelete="CASCADE"), primary_key=True),
    required("last_write", BigInteger),
)

account_holders = Table("account_holders", metadata, key("account"), required("worker"))

lane_nodes = Table("lane_nodes", metadata, key("place"), key("agent"), required("node"))

slots = Table(
    "slots",
    metadata,
    Column("turn_id", BigInteger, primary_key=True, autoincrement=False),
    required("worker"),
    required("rank", Double),
    required("held", Boolean),
)
