from laneway.store.cluster import holdings
from tests.cluster.rig import copy_a_turn
from tests.runtime.rig import until

BACKLOG = 20_000
ROWS_READ = """
    SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes WHERE relname = 'turns'
    UNION SELECT relname, seq_tup_read FROM pg_stat_user_tables WHERE relname = 'turns'
"""
CONNECTIONS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"


async def test_no_turn_and_no_round_reads_a_backlog_that_the_planner_has_not_heard_of(nodes):
    nodes.settings = {"turns": {"progress": "quiet"}}
    node = await nodes.add("a")
    root = await nodes.answered("first")
    nodes.sql("ALTER TABLE turns SET (autovacuum_enabled = off)")
    copy_a_turn(nodes.database_url, 3000, queued=False)
    nodes.sql("VACUUM ANALYZE turns")
    # Enough for the server to settle on its plans.
    for number in range(12):
        await nodes.answered(f"warm{number}", root)

    copy_a_turn(nodes.database_url, BACKLOG, queued=True)
    await nodes.answered("old-lane", root)
    await nodes.answered("new-lane")
    assert await node.db.read(holdings.gone_with_work) == []

    # A connection reports its counts when it ends.
    await nodes.remove("a")
    await until(lambda: len(nodes.sql(CONNECTIONS)) == 1)
    read = dict(nodes.sql(ROWS_READ))
    assert 0 < sum(read.values()) < BACKLOG, read
