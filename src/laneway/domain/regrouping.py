"""What new rules would do to the conversations that exist."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from laneway.domain.conversation import Conversation
from laneway.domain.keys import Audience
from laneway.domain.routing import placement_of
from laneway.domain.rules import Rules


@dataclass(frozen=True, slots=True)
class Regrouping:
    """Sessions are named by audience: each agent that serves one has a session of its own."""

    merges: dict[Audience, list[Audience]]
    """Each new session that would serve what several serve now."""
    splits: dict[Audience, list[Audience]]
    """Each present session whose conversations would part."""
    moves: dict[Audience, Audience]
    """Each other session whose conversations would go on under another key."""
    new_lanes: int
    """The conversations that would keep their session, but change their lane."""

    def __bool__(self) -> bool:
        return bool(self.merges or self.splits or self.moves or self.new_lanes)


def regroup(old: Rules, new: Rules, conversations: Iterable[Conversation]) -> Regrouping:
    targets: dict[Audience, set[Audience]] = defaultdict(set)
    sources: dict[Audience, set[Audience]] = defaultdict(set)
    new_lanes = 0
    for conversation in conversations:
        before, after = placement_of(old, conversation), placement_of(new, conversation)
        targets[before.audience].add(after.audience)
        sources[after.audience].add(before.audience)
        new_lanes += before.audience == after.audience and before.place != after.place

    merges = {to: sorted(found) for to, found in sources.items() if len(found) > 1}
    splits = {at: sorted(found) for at, found in targets.items() if len(found) > 1}
    moves = {
        at: to
        for at, (to, *others) in targets.items()
        if not others and to != at and to not in merges
    }
    return Regrouping(merges, splits, moves, new_lanes)
