"""Real `laneway serve` processes, and what can happen to machines and networks."""

import asyncio
import itertools
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack

import psutil
import pytest

from tests.cluster.proxy import Proxy
from tests.cluster.rig import sql
from tests.standins.slack import SlackStandIn
from tests.support import scripted_agent
from tests.support.postgres import Postgres, free_port
from tests.support.served import Served, eventually

CAP = 4
WORK = 0.3
BACKLOG = 40
TAKEOVER = 15
PASSWORD = "kept-secret"


def node(folder, name, url, **config):
    flags = ("--state", str(folder / name / "agent"), "--log", str(folder / name / "agent.log"))
    agent = {"command": scripted_agent.command(*flags), "lanes_per_process": 50, "sandbox": "none"}
    url = url.replace("laneway@", f"laneway:{PASSWORD}@")
    config |= {"database": url, "node": {"name": name}, "agents": {"coder": agent}}
    return Served(folder / name, config)


def prompts(served):
    log = scripted_agent.requests(served.folder / "agent.log")
    return [request for request in log if request["method"] == "session/prompt"]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def most_at_once(starts):
    """Each of these prompts kept its agent busy for at least `WORK` seconds."""
    return max(sum(start <= other < start + WORK for other in starts) for start in starts)


class Storm:
    """Three nodes, each behind its own line to the database, and people who keep writing."""

    def __init__(self, folder, server, slack, stack):
        self.server, self.slack, self.url = server, slack, server.new_database()
        self.bot = slack.add_bot("work")
        self.lines = {name: stack.enter_context(Proxy(self.url)) for name in "abc"}
        config = {
            "accounts": {"work": self.bot.config | {"allow": ["*"], "pace": False}},
            "turns": {"max_concurrent": CAP, "progress": "quiet"},
        }
        self.nodes = {n: node(folder, n, line.url, **config) for n, line in self.lines.items()}
        self.said = {}
        """For each word, its message."""

    async def write(self, person):
        word, user = f"word{len(self.said)}", self.slack.user(person)
        text = f"do: sleep {WORK} ; say {word}"
        self.said[word] = await self.slack.say(
            self.bot, self.slack.direct(self.bot, user), user, text
        )
        return word

    async def keep_writing(self):
        for person in itertools.cycle(range(1, 10)):
            # A slow machine must not end up with more than it can work off.
            if len(self.said) < len(self.slack.posts) + BACKLOG:
                await self.write(person)
            await asyncio.sleep(0.2)

    async def until(self, condition, timeout=40):
        def logs():
            return "\n".join(f"{name}:\n{one.log[-1500:]}" for name, one in self.nodes.items())

        return await eventually(condition, timeout, logs)

    def holder(self):
        found = sql(self.url, "SELECT name FROM account_holders JOIN nodes USING (worker)")
        return found[0][0] if found else None

    def homes(self):
        return sorted(sql(self.url, "SELECT place, node FROM lane_nodes"))

    async def is_whole(self):
        """Wait until all three are members, and a new message is answered."""
        live = "SELECT 1 FROM nodes WHERE renewed_at > extract(epoch FROM now()) - 2"
        await self.until(lambda: len(sql(self.url, live)) == 3 and self.holder())
        word = await self.write(10)
        await self.until(lambda: any(post.text == word for post in self.slack.posts))

    async def taken_over(self, name):
        began, connected = time.monotonic(), self.connections()
        await self.until(lambda: self.connections() > connected)
        left = "SELECT 1 FROM turns WHERE ended_at IS NULL "
        left += "AND worker NOT IN (SELECT worker FROM nodes)"
        await self.until(lambda: not sql(self.url, left))
        assert self.holder() != name
        assert time.monotonic() - began < TAKEOVER

    def connections(self):
        return sum(one.whole_log.count("account work is connected") for one in self.nodes.values())


@pytest.fixture
async def storm(tmp_path):
    async with AsyncExitStack() as stack:
        server = stack.enter_context(Postgres())
        slack = await stack.enter_async_context(SlackStandIn(strict=False))
        storm = Storm(tmp_path, server, slack, stack)
        for one in storm.nodes.values():
            stack.push_async_callback(one.kill)
        # Together, on an empty database.
        await asyncio.gather(*(one.start() for one in storm.nodes.values()))
        await storm.until(storm.connections)
        yield storm


@pytest.mark.timeout(300)
async def test_three_nodes_under_load_come_through_every_fault(storm):
    nodes, server = storm.nodes, storm.server
    writing = asyncio.create_task(storm.keep_writing())
    await storm.until(lambda: all(map(prompts, nodes.values())))
    assert storm.connections() == 1

    killed = storm.holder()
    await nodes[killed].kill()
    await storm.taken_over(killed)
    await nodes[killed].start()
    await storm.is_whole()

    frozen = storm.holder()
    agents = [child.pid for child in psutil.Process(nodes[frozen].pid).children(recursive=True)]
    nodes[frozen].freeze()
    await storm.taken_over(frozen)
    nodes[frozen].thaw()
    await storm.until(lambda: not any(map(is_alive, agents)))
    await storm.is_whole()

    cut_off = storm.holder()
    agents = [child.pid for child in psutil.Process(nodes[cut_off].pid).children(recursive=True)]
    storm.lines[cut_off].cut()
    await storm.taken_over(cut_off)
    assert not any(map(is_alive, agents))
    assert len(storm.slack.socket(storm.bot).sockets) == 1
    storm.lines[cut_off].mend()
    await storm.is_whole()

    def losses():
        return [one.whole_log.count("lost its lease, so") for one in nodes.values()]

    homes, before = storm.homes(), losses()
    await asyncio.to_thread(server.stop)
    await asyncio.to_thread(server.start)
    await storm.is_whole()
    assert losses() == before

    await asyncio.to_thread(server.stop)
    unstored = await storm.write(10)
    await asyncio.sleep(10)
    owed = [payload["event"] for payload, _, _ in storm.slack.socket(storm.bot).unacked.values()]
    await asyncio.to_thread(server.start)
    assert any(event.get("text", "").endswith(unstored) for event in owed)
    await storm.is_whole()
    assert losses() == [count + 1 for count in before]
    assert storm.homes() == homes

    writing.cancel()
    await every_message_has_one_outcome(storm)
    starts = defaultdict(list)
    for prompt in itertools.chain(*map(prompts, nodes.values())):
        starts[storm.said[prompt["text"].split()[-1]].chat].append(prompt["time"])
    assert max(map(most_at_once, starts.values())) == 1
    assert most_at_once([*itertools.chain(*starts.values())]) == CAP

    assert await asyncio.gather(*(one.stop() for one in nodes.values())) == [0, 0, 0]
    for one in nodes.values():
        assert "Traceback" not in one.whole_log, one.whole_log
        assert PASSWORD not in one.whole_log


async def every_message_has_one_outcome(storm):
    def outcomes():
        return sql(storm.url, "SELECT message_id, state FROM turns WHERE ended_at IS NOT NULL")

    await storm.until(lambda: len(outcomes()) >= len(storm.said), 60)
    await storm.until(lambda: not sql(storm.url, "SELECT 1 FROM outbox"))
    assert sql(storm.url, "SELECT count(*) FROM turns") == [(len(storm.said),)]
    states = dict(outcomes())
    assert set(states.values()) <= {"answered", "interrupted"}

    posted = Counter(post.text for post in storm.slack.posts)
    asked = Counter(p["text"].split()[-1] for one in storm.nodes.values() for p in prompts(one))
    for word, said in storm.said.items():
        assert posted[word] == (states[said.id] == "answered"), word
        assert asked[word] <= 1, word
    told = sum(count for text, count in posted.items() if "!retry" in text)
    assert told == list(states.values()).count("interrupted")


async def test_a_terminal_gets_what_its_dead_node_owed_it_from_another(tmp_path, postgres):
    url = postgres.new_database()
    async with node(tmp_path, "a", url) as a, node(tmp_path, "b", url) as b:
        asking = asyncio.create_task(a.run("ask", "--thread", "t", "do: sleep 60", code=1))
        await eventually(lambda: prompts(a))
        # A second terminal can't share the thread, so its turn is queued as a copy of the first.
        sql(
            url,
            "INSERT INTO turns SELECT (jsonb_populate_record(t, %s)).* FROM turns t",
            '{"id": 1000, "state": "queued", "text": "do: say queued"}',
        )
        await a.kill()
        await asking
        sql(url, "UPDATE nodes SET expires_at = 0 WHERE name = 'a'")
        await eventually(lambda: sql(url, "SELECT 1 FROM turns WHERE state = 'interrupted'"))

        done = await b.run("chat", "--thread", "t", stdin="do: say new\n", code=1)
    assert "One of my machines stopped" in done.stderr
    assert done.stdout.index("queued") < done.stdout.index("new")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://laneway:{password}@127.0.0.1:{closed}/laneway", "refused"),
        ("postgresql://nobody:{password}@127.0.0.1:{port}/postgres", "does not exist"),
        ("postgresql://laneway:a@{password}@127.0.0.1:{port}/postgres", "%40"),
    ],
)
async def test_a_wrong_database_at_the_first_start_is_a_plain_error(tmp_path, postgres, url, cause):
    served = node(tmp_path, "a", "")
    served.config["database"] = url.format(
        password=PASSWORD, port=postgres.port, closed=free_port()
    )
    served.write_config()
    done = await served.run("serve", code=1, timeout=20)
    assert cause in done.stderr
    assert PASSWORD not in done.stderr
    assert "Traceback" not in done.stderr


async def test_node_settings_without_postgresql_are_refused(tmp_path):
    served = Served(tmp_path, {"node": {"max_concurrent": 2}})
    assert "share PostgreSQL" in (await served.run("config", "check", code=2)).stderr
