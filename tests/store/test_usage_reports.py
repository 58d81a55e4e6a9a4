import random
from dataclasses import astuple

from laneway.domain.work import Usage
from laneway.store.work import usage
from laneway.store.work.usage_reports import UsageReports
from tests.store.test_operations import draft


def test_remembered_sums_stay_those_of_the_table_as_the_days_pass(db):
    dice, reports = random.Random(0), UsageReports()
    with db.transaction() as tx:
        for _ in range(40):
            tx.now += dice.randrange(8 * 3600)
            turn = draft(owner=f"U{dice.randrange(8)}", agent=dice.choice(["coder", "writer"]))
            usage.add(tx, turn, Usage(dice.randrange(1, 10**6), 0, dice.choice([0, 0.25])))
            for days in (1, 4):
                since = usage.last_days(tx, days)[0]
                top = {one.person: astuple(one)[:4] for one in reports.top_people(tx, since, 3)}
                people = usage.grouped(tx, "person", since, 3)
                assert [*top.items()] == [(name, astuple(its)) for name, its in people.items()]

                daily = reports.by_day(tx, since)
                for day, spent in usage.grouped(tx, "day", since).items():
                    assert sum(row.tokens for row in daily if row.day == day) == spent.tokens


def test_days_that_are_over_are_read_once(db):
    reports = UsageReports()
    with db.transaction() as tx:
        usage.add(tx, draft(), Usage(10))
        tx.now += 3 * 86400
        (first,), (again,) = (reports.by_day(tx, "2000-01-01") for _ in range(2))
    assert first is again
