"""Databases as each released format left them, after a crash. They must open whole for ever."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from laneway.store import migrate
from laneway.store.talk import record, search, sessions
from tests.runtime.rig import Rig, until

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))


def test_the_current_format_has_a_dump():
    assert DUMPS[-1].stem == migrate.HEAD


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
async def test_a_gateway_goes_on_from_a_released_database(tmp_path, dump):
    (tmp_path / "state").mkdir(mode=0o700)
    with closing(sqlite3.connect(tmp_path / "state/laneway.db")) as connection:
        connection.executescript(dump.read_text(encoding="utf-8"))
    rig = Rig(tmp_path, None)
    await rig.start()
    try:
        for owed in ("echo: not yet sent", "I was restarted", "echo: still queued"):
            await until(lambda text=owed: any(text in sent.text for sent in rig.room.sent))
        assert len(await rig.db.read(sessions.listing)) == 4
        assert await rig.db.read(search.search, "금요일", None, 5)
        assert [said.kind for said in await rig.db.read(record.of_turns, [4])] == ["failure"]

        assert "> We indent with tabs." in await rig.prompt_for("in the channel")
        assert await rig.reply_to("still paired", chat="dm", by="eve") == "echo: still paired"
        await rig.ask("!switch 1", chat="dm")
        assert "배포는 금요일에 합니다" in await rig.prompt_for("in the first session", chat="dm")
    finally:
        await rig.stop()
