from bench.seed import RARE, seed
from laneway.store.talk import search, sessions


def test_the_benchmarks_generator_fits_the_schema(db):
    seed(db, turns=200, sessions=20)
    with db.transaction() as tx:
        assert sum(session.turns for session in sessions.listing(tx)) == 200
        assert len(search.search(tx, RARE, None, 10)) == 1
