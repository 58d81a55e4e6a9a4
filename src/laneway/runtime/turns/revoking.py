"""Ending the turns and the grants of those who are no longer allowed."""

from functools import cache, partial

from laneway.runtime import directory
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.registry import Registry
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.chats import pairing
from laneway.store.cluster.signals import TakenBack
from laneway.store.transaction import Tx
from laneway.store.work import standing, turns


class Revoker(Component):
    registry: Registry
    coordination: Coordination
    lifecycle: Lifecycle

    def unpair(self, tx: Tx, account: str, sender: str) -> bool:
        """False if they were neither paired nor waiting."""
        if revoked := pairing.revoke(tx, account, sender):
            self.review_everywhere(tx)
        return revoked

    def review_everywhere(self, tx: Tx) -> None:
        self.review(tx)
        for worker in self.coordination.live_workers(tx):
            self.coordination.signal(tx, worker, TakenBack())

    def review(self, tx: Tx) -> None:
        """Only this worker's own turns: another node may have a newer config."""
        self.lifecycle.stop_unwelcome(tx, turns.unfinished(tx, self.coordination.worker))
        self._end_grants(tx)

    def follow_config(self, tx: Tx) -> None:
        """A config that has just been read is the newest, so it decides for every node."""
        self.lifecycle.stop_unwelcome(tx, turns.all_open(tx))
        self._end_grants(tx)

    def _end_grants(self, tx: Tx) -> None:
        rules = self.registry.config.rules
        standing.end_unless(tx, cache(partial(directory.is_still_allowed, tx, rules)))
