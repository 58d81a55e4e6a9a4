"""Several nodes in one process, which share a database and a chat in memory."""

import asyncio

import psycopg

from laneway.runtime.cluster.agreement import SECONDS_TO_AGREE
from laneway.store.tables import turns
from tests.runtime.rig import Rig, until
from tests.support import scripted_agent


def sql(url, query, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else None


def copy_a_turn(url, count, *, queued):
    """Store many copies of an ended turn. Queued, they go to other lanes, and no node is told."""
    values = {column.name: f'turns."{column.name}"' for column in turns.c if column.name != "id"}
    if queued:
        values |= {"state": "'queued'", "ended_at": "NULL", "owner": "'someone'"}
        values |= {
            "place": "'lane' || n / 99",
            "worker": "workers[n / 99 % cardinality(workers) + 1]",
        }
    sql(
        url,
        f"""INSERT INTO turns ({", ".join(values)}) SELECT {", ".join(values.values())}
        FROM (SELECT * FROM turns ORDER BY id LIMIT 1) AS turns, generate_series(1, {count}) AS n,
             (SELECT array_agg(worker) AS workers FROM nodes) AS roster""",
    )


class Nodes(Rig):
    """Talk to it as to one gateway. The first node to start holds the accounts."""

    def __init__(self, folder, database_url):
        super().__init__(folder, database_url)
        self.database_url = database_url
        self.nodes = {}
        self.settings = {}
        """What all nodes share."""
        self.agents = {"coder": {}}

    async def add(self, name, *, node=(), database=None, **settings):
        """Start a node, or start it again on its old state."""
        (self.folder / name).mkdir(exist_ok=True)
        rig = self.nodes[name] = Rig(self.folder / name, database or self.database_url)
        rig.rooms = self.rooms
        agents = {agent: rig.agent(sandbox="none", **keys) for agent, keys in self.agents.items()}
        mine = {"node": {"name": name, **dict(node)}, "agents": agents}
        await rig.start(**self.settings | mine | settings)
        return rig

    async def remove(self, name):
        rig = self.nodes[name]
        if rig.gateway:
            rig.gateway.hurry()
            await rig.stop()

    async def crash(self, name, *, expire=True):
        """End a node without a word to the database, and skip the rest of its lease."""
        self.nodes[name].gateway.coordination.lost.set()
        self.nodes[name].db.abandon()
        await self.nodes[name].stop()
        if expire:
            self.expire(name)

    def expire(self, name):
        self.sql("UPDATE nodes SET expires_at = 0 WHERE name = %s", name)

    def skip_time_to_agree(self):
        self.sql("UPDATE nodes SET configured_at = configured_at - %s", SECONDS_TO_AGREE)

    def sql(self, query, *values):
        return sql(self.database_url, query, *values)

    def states(self):
        return [state for (state,) in self.sql("SELECT state FROM turns ORDER BY id")]

    def holders(self):
        serving = {name: rig.gateway for name, rig in self.nodes.items() if rig.gateway}
        return [name for name, one in serving.items() if "work" in one.connections.inboxes]

    def requests(self, method):
        found = [
            request | {"node": name}
            for name, rig in self.nodes.items()
            for request in scripted_agent.requests(rig.folder / "agent.log")
            if request["method"] == method
        ]
        return sorted(found, key=lambda request: request["time"])

    def ran_on(self, message):
        prompts = self.requests("session/prompt")
        return [prompt["node"] for prompt in prompts if prompt["text"].endswith(message.text)]

    async def say(self, *args, **more):
        await until(lambda: self.room.inbox)
        return await super().say(*args, **more)

    async def told(self, message, text, *kinds):
        """Wait for a post with this text in a message's thread."""
        return await until(
            lambda: next((s for s in self.posts(message, *kinds) if text in s.text), None)
        )

    async def answered(self, word, to=None, **more):
        message = await self.say(f"do: say {word}", to, **more)
        await self.told(message, word, "answer")
        return message

    async def lane_on(self, name, word):
        """A thread whose first turn has run on this node."""
        busy = [await self.hold(f"{word}{number}") for number, _ in enumerate(self.nodes)]
        for number, message in enumerate(busy):
            self.release(f"{word}{number}")
            await self.told(message, word, "answer")
        await self.calm()
        return next(message for message in busy if self.ran_on(message) == [name])

    async def calm(self):
        """Wait until no turn is open and no post is left to send."""
        open_turns = "SELECT 1 FROM turns WHERE ended_at IS NULL"
        while self.sql(f"{open_turns} UNION SELECT 1 FROM outbox"):
            await asyncio.sleep(0.05)
