"""What a turn costs the database doesn't grow with what the database holds."""

from contextlib import closing

from laneway.domain.conversation import Conversation
from tests.model.world import World


def test_no_statement_of_a_turn_reads_a_whole_table():
    with closing(World(1, "shared", "per-peer", "followup")) as world:
        world.wait(0)
        with world.disk.connect() as connection:
            sqlite, statements = connection.connection.dbapi_connection, set()
        sqlite.set_trace_callback(statements.add)
        try:
            for _ in range(2):
                world.say(Conversation("discord", "work", "C1", "ann", thread="T1"))
                world.run()
                world.agent.answer(world.working[0])
                world.run()
        finally:
            sqlite.set_trace_callback(None)
        tables = sqlite.execute("SELECT 'SCAN ' || name FROM sqlite_master WHERE type = 'table'")
        scans = {scan for (scan,) in tables}
        assert len(world.shown) == 2
        for statement in statements:
            plan = {step for *_, step in sqlite.execute(f"EXPLAIN QUERY PLAN {statement}")}
            assert not plan & scans, statement
