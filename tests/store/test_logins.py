from laneway.store.work import logins


async def test_a_ticket_is_used_once_and_a_login_holds_until_it_ends(db):
    assert [await db.write(logins.use_ticket, "claim", 1e10) for _ in range(2)] == [True, False]
    for digest, seconds in (("ended", 60), ("kept", 60), ("expired", -1)):
        await db.write(logins.add, digest, seconds)
    await db.write(logins.remove, "ended")
    held = [await db.read(logins.holds, digest) for digest in ("ended", "kept", "expired")]
    assert held == [False, True, False]
