"""Pushing a lane's branch, its pull request, and the feedback that comes back.

A gateway imports this only once a project has a token, or someone pushes.
"""

from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.publishing.clients import Clients
from laneway.runtime.publishing.feedback import Draft, Feedback
from laneway.runtime.publishing.publisher import Publisher
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.database import Database


class Publishing:
    def __init__(
        self,
        db: Database,
        registry: Registry,
        lifecycle: Lifecycle,
        delivery: Delivery,
        tasks: Tasks,
        draft: Draft,
    ) -> None:
        self.clients = clients = Clients()
        self.feedback = feedback = Feedback(
            db, registry, lifecycle, delivery, tasks, clients, draft
        )
        self.publisher = Publisher(
            db, registry, lifecycle.coordination, delivery, tasks, clients, feedback.wake
        )
