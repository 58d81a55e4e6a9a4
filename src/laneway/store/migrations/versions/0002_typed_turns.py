"""One meaning for each name, and a column for each fact that a sentence used to carry."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _rename()
    _type_stop_orders()
    _split_taken_by()
    _mark_private_threads()
    _replace_questions()
    _add_memory()
    _narrow_grants()
    _add_background()
    _give_threads_their_agents()
    _split_usage()
    op.add_column("history", sa.Column("narration", sa.Text()))
    op.add_column("outbox", sa.Column("held_because", sa.Text()))
    op.add_column("outbox", sa.Column("command", sa.JSON()))
    op.create_table(
        "opened_hosts",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("agent", "place", "host")),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("asked_in", sa.JSON()),
        sqlite_with_rowid=False,
    )
    _trace_messages()
    op.add_column("history", sa.Column("attachments", sa.JSON()))
    _add_pushed_branches()
    _add_shown()
    _add_logins()
    _add_for_operators()


def _rename() -> None:
    for table in ("turns", "outbox", "nodes", "receipts", "account_holders", "slots"):
        op.alter_column(table, "host", new_column_name="worker")
    op.rename_table("homes", "lane_nodes")
    op.drop_index("terminal_places")
    op.rename_table("places", "addresses")
    where = sa.text("account = 'terminal'")
    op.create_index(
        "terminal_threads",
        "addresses",
        ["last_turn_at"],
        sqlite_where=where,
        postgresql_where=where,
    )


def _type_stop_orders() -> None:
    op.alter_column("turns", "halt", new_column_name="stop_note")
    op.add_column("turns", sa.Column("stop_id", sa.Text()))
    op.add_column("turns", sa.Column("cause", sa.Text()))
    # In format 0001, turns that had the same note had the same order.
    op.execute(
        "UPDATE turns SET stop_id = stop_note, cause = CASE WHEN note = stop_note THEN 'stop' END"
        " WHERE stop_note IS NOT NULL"
    )


def _split_taken_by() -> None:
    op.alter_column("turns", "taken_by", new_column_name="retried_as")
    for column, states in (("steering_into", "'queued'"), ("joined", "'merged', 'steered'")):
        op.add_column("turns", sa.Column(column, sa.BigInteger()))
        op.execute(
            f"UPDATE turns SET {column} = retried_as, retried_as = NULL"
            f" WHERE retried_as IS NOT NULL AND state IN ({states})"
        )


def _mark_private_threads() -> None:
    json = (sa.column("options", sa.JSON()), sa.column("trace", sa.JSON()))
    turns = sa.table("turns", sa.column("id"), sa.column("address"), sa.column("scope"), *json)
    # As text, because PostgreSQL can't look inside JSON that holds a NUL.
    explained = sa.cast(turns.c.trace, sa.Text).contains("because a private thread shares nothing")
    private = sa.select(turns.c.address).where(turns.c.scope == "separate", explained)
    found = sa.select(turns.c.id, turns.c.options).where(turns.c.address.in_(private))
    connection = op.get_bind()
    for id_, options in connection.execute(found).all():
        marked = turns.update().values(options=options | {"private": True})
        connection.execute(marked.where(turns.c.id == id_))


def _replace_questions() -> None:
    """No question outlived its gateway: the next one closes its post, which is in the outbox."""
    op.drop_table("questions")
    op.create_table(
        "questions",
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("turn_id", sa.BigInteger(), nullable=False),
        sa.Column("question", sa.JSON(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("answer", sa.JSON()),
        sa.Column("handed_to", sa.JSON()),
        sa.Column("told", sa.Boolean()),
    )
    op.create_index("questions_by_turn", "questions", ["turn_id"])
    op.add_column("addresses", sa.Column("asked_until", sa.Double()))


def _narrow_grants() -> None:
    """A grant of format 0001 covered every tool of one kind, so none is kept."""
    op.drop_table("grants")
    op.create_table(
        "grants",
        sa.Column("place", sa.Text(), primary_key=True),
        sa.Column("chapter", sa.Integer(), primary_key=True),
        *(sa.Column(n, sa.Text(), primary_key=True) for n in ("agent", "owner", "kind", "subject")),
        sa.Column("granted_at", sa.Double(), nullable=False),
        sa.Column("asked_in", sa.JSON()),
    )


def _trace_messages() -> None:
    """Old entries get their message's id where the last 30 days' records still tell it."""
    op.add_column("messages", sa.Column("wording", sa.BigInteger()))
    op.add_column("messages", sa.Column("edited_at", sa.Double()))
    op.add_column("turns", sa.Column("erased", sa.Boolean()))
    op.add_column("turns", sa.Column("outdated", sa.Boolean()))
    op.add_column("history", sa.Column("message_id", sa.Text()))
    op.execute(
        "UPDATE history SET message_id = turns.message_id FROM turns"
        " WHERE turns.id = history.turn_id AND turns.message_id IS NOT NULL"
    )
    # A speaker is "NAME (ID)" or "ID". Telegram's times are whole seconds, so two can be equal.
    op.execute(
        "UPDATE history SET message_id = said.id FROM ("
        " SELECT address, sent_at, sender, min(id) AS id FROM messages"
        " GROUP BY address, sent_at, sender HAVING count(*) = 1) AS said"
        " WHERE history.turn_id IS NULL"
        " AND said.address = history.address AND said.sent_at = history.at"
        " AND (history.speaker = said.sender OR history.speaker LIKE '% (' || said.sender || ')')"
    )
    op.create_index("history_by_message", "history", ["message_id"])

    ids = ("account", "chat", "source", "used_by", "how")
    op.create_table(
        "reuses",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ids),
        sa.Column("at", sa.Double(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("reuses_by_user", "reuses", ["used_by"])
    for column, how in (("joined", "joined"), ("retried_as", "retried")):
        op.execute(
            f"INSERT INTO reuses SELECT m.account, m.chat, m.id, b.message_id, '{how}',"
            f" max(b.created_at) FROM turns a JOIN turns b ON b.id = a.{column}"
            " JOIN messages m ON m.address = a.address AND m.id = a.message_id"
            " WHERE b.message_id IS NOT NULL GROUP BY m.account, m.chat, m.id, b.message_id"
        )
    op.create_table(
        "erased_files",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("lane", "kind", "name")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("agent", "session")),
        sa.Column("at", sa.Double(), nullable=False),
    )


def _give_threads_their_agents() -> None:
    """Each person had their own agents in a thread. Where all had the same one, it stays."""
    followers = sa.table("followers", sa.column("address"), sa.column("agents", sa.JSON()))
    addresses = sa.table("addresses", sa.column("address"), sa.column("agent"))
    connection = op.get_bind()
    followed: dict[str, set[str | None]] = {}
    for address, agents in connection.execute(sa.select(followers)):
        followed.setdefault(address, set()).update(agents)
    kept = [{"at": at, "name": names.pop()} for at, names in followed.items() if len(names) == 1]
    if kept:
        unchosen = (addresses.c.address == sa.bindparam("at"), addresses.c.agent.is_(None))
        choice = addresses.update().where(*unchosen).values(agent=sa.bindparam("name"))
        connection.execute(choice, kept)
    op.drop_column("followers", "agents")


def _split_usage() -> None:
    op.add_column("turns", sa.Column("cached_tokens", sa.BigInteger()))
    for name in ("cached", "unpriced"):
        op.add_column("usage", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.execute("UPDATE usage SET unpriced = tokens WHERE cost = 0")


def _add_pushed_branches() -> None:
    texts = ("agent", "place", "name", "local", "project", "source", "remote", "head")
    documents = ("topic", "maker", "told", "handled")
    op.create_table(
        "pushed_branches",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in documents),
        sa.Column("pushed_at", sa.Double(), nullable=False),
        sa.Column("number", sa.Integer()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("rounds", sa.Integer(), nullable=False),
        sa.Column("last_turn", sa.BigInteger()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("next_at", sa.Double()),
        sqlite_autoincrement=True,
    )
    op.create_index("pushed_branches_by_place", "pushed_branches", ["place"])
    op.create_index("pushed_branches_by_time", "pushed_branches", ["next_at"])


def _add_for_operators() -> None:
    op.create_table(
        "names",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.add_column("schedules", sa.Column("paused", sa.Boolean()))
    op.add_column("schedules", sa.Column("ran_at", sa.Double()))
    op.add_column("schedules", sa.Column("last_run", sa.JSON()))
    ignored = ("denied", "not_addressed", "too_large", "too_many", "unreadable", "failed")
    where = sa.text(" OR ".join(f"verdict = '{verdict}'" for verdict in ignored))
    op.create_index(
        "ignored_messages", "messages", ["received_at"], sqlite_where=where, postgresql_where=where
    )


def _add_memory() -> None:
    op.add_column("lanes", sa.Column("noted", sa.BigInteger()))
    texts = ("audience", "author", "owner", "session", "chat", "text")
    op.create_table(
        "notes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("trusted", sa.Boolean(), nullable=False),
        sa.Column("message_id", sa.Text()),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sqlite_autoincrement=True,
    )
    op.create_index("notes_by_audience", "notes", ["audience", "id"])
    # The index now also holds speakers, and the parts of names. It fills again by itself.
    op.execute("DELETE FROM search_terms")
    op.execute("DELETE FROM search_blocks")


def _add_background() -> None:
    op.create_table(
        "background",
        sa.Column("turn_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("commands", sa.JSON(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
    )


def _add_shown() -> None:
    op.add_column("history", sa.Column("ended_at", sa.Double()))
    op.add_column("history", sa.Column("withheld", sa.Boolean()))
    op.create_table(
        "shown",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("turn_id", sa.BigInteger()),
        sa.Column("quotes", sa.Boolean()),
        *(sa.Column(name, sa.Text()) for name in ("message_id", "speaker")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("address", "kind", "text")),
        sqlite_autoincrement=True,
    )
    op.create_index("shown_by_address", "shown", ["address", "at"])
    op.create_index("shown_by_turn", "shown", ["turn_id"])
    where = sa.text("quotes IS NOT NULL")
    op.create_index("shown_quoting", "shown", ["id"], sqlite_where=where, postgresql_where=where)
    # The turns' own rows still say why those of the last month didn't finish.
    op.execute(
        "INSERT INTO shown (at, address, kind, turn_id, text)"
        " SELECT ended_at, address, 'failure', id, note FROM turns"
        " WHERE note IS NOT NULL AND ended_at IS NOT NULL"
        " AND state IN ('failed', 'cancelled', 'interrupted') ORDER BY id"
    )


def _add_logins() -> None:
    for table, key in (("logins", "digest"), ("used_tickets", "claim")):
        op.create_table(
            table,
            sa.Column(key, sa.Text(), primary_key=True),
            sa.Column("expires_at", sa.Double(), nullable=False),
        )
