"""Keeping the search index close behind the history, off the path of any turn."""

import asyncio
import logging

from laneway.domain.errors import StoreError
from laneway.store.database import Database
from laneway.store.upkeep.maintenance import Progress, unwatched

log = logging.getLogger(__name__)

_GATHER_FOR = 0.5


async def keep_indexed(db: Database) -> None:
    """It sleeps until something is written, so an idle gateway does nothing."""
    while True:
        await asyncio.sleep(_GATHER_FOR)
        db.written.clear()
        try:
            await catch_up(db)
        except StoreError as error:
            log.error("search index: %s", error)
        await db.written.wait()


async def catch_up(db: Database, progress: Progress = unwatched) -> None:
    from laneway.store.talk import search_index

    done = total = 0
    while batch := await db.read(search_index.next_batch):
        total = total or await db.read(search_index.backlog)
        progress("Indexing", done, total)
        await db.write(search_index.add_block, await asyncio.to_thread(search_index.build, batch))
        done += len(batch.entries)
