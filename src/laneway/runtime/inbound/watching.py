"""Trying a watch on a message, and telling the operator of a pattern that is too slow."""

import logging

from msgspec import field

from laneway.config.platforms import as_typed
from laneway.domain.access import admin_ids
from laneway.domain.addressing import is_watched
from laneway.domain.conversation import Message
from laneway.domain.patterns import SECONDS_TO_MATCH
from laneway.domain.rules import Watch
from laneway.domain.text import literal
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)


class Watcher(Component):
    registry: Registry
    delivery: Delivery
    _reported: set[tuple[str, str]] = field(default_factory=set)
    """Each account whose admins have been told of a pattern, with that pattern."""

    def sees(self, tx: Tx, watch: Watch, message: Message) -> bool:
        try:
            return is_watched(self.registry.config.rules, watch, message)
        except TimeoutError:
            assert watch.pattern
            self._report(tx, watch.pattern.text, message)
            return False

    def _report(self, tx: Tx, pattern: str, message: Message) -> None:
        at = message.conversation.address.whole_chat
        where = literal(as_typed(at), 200)
        size = f"{len(message.text):,} characters"
        took = f"took more than {SECONDS_TO_MATCH} s on a message of {size}"
        tx.after(log.warning, "the watch pattern %s %s in %s, and was given up", pattern, took, at)
        # Noted before the commit, because one commit may admit many such messages.
        if (at.account, pattern) not in self._reported:
            self._reported.add((at.account, pattern))
            text = (
                f"The watch pattern {literal(pattern, 200)} {took} in {where}, "
                "so that message started no turn. Simplify the pattern: it needs no `.*` at either "
                "end, and no repeat inside a repeat. The log lists any further such messages."
            )
            admins = admin_ids(self.registry.config.rules, at.account)
            self.delivery.tell_directly(tx, at, admins, text)
