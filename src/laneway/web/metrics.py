"""Prometheus metrics. All are worked out at the scrape."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from laneway.domain.turns import EndState
from laneway.runtime.reports.status import Status
from laneway.runtime.turns.tally import BUCKET_SECONDS, Tally, Totals


def exposition(status: Status, tally: Tally) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Scrape(status, tally))
    return generate_latest(registry)


class _Scrape(Collector):
    def __init__(self, status: Status, tally: Tally) -> None:
        self._status = status
        # A series that starts at zero shows its first rise.
        self._totals = {agent: Totals() for agent in status.agents} | tally.by_agent

    def collect(self) -> Iterator[Metric]:
        yield from _now(self._status)
        yield from _so_far(self._totals)


def _now(status: Status) -> Iterator[Metric]:
    load = status.load
    turns = {"running": load.running, "waiting": load.waiting, "queued": load.queued}
    posts = {"unsent": load.unsent, "refused": load.refused}
    connected = {account.name: int(account.problem is None) for account in status.accounts}
    yield Gauge("laneway_slots", "Turns that may run at once.", status.max_concurrent)
    yield _gauge("laneway_open_turns", "Turns that have not ended.", "state", turns)
    yield _gauge("laneway_outbox_posts", "Posts that have not gone out.", "state", posts)
    yield _gauge("laneway_account_connected", "1 while messages flow.", "account", connected)
    yield Gauge("laneway_open_approvals", "Requests that wait for a person.", status.approvals)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = Gauge(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _so_far(by_agent: Mapping[str, Totals]) -> Iterator[Metric]:
    ended = Counter("laneway_turns", "Turns that ended here.", labels=["agent", "outcome"])
    seconds = Histogram("laneway_turn_seconds", "From admission to outcome.", labels=["agent"])
    tokens = Counter("laneway_tokens", "Tokens, in and out.", labels=["agent"])
    cached = Counter("laneway_cached_tokens", "Of those, the cached ones.", labels=["agent"])
    cost = Counter("laneway_cost_dollars", "As the agents report it.", labels=["agent"])
    for agent, totals in by_agent.items():
        for outcome in get_args(EndState):
            ended.add_metric([agent, outcome], totals.outcomes[outcome])
        counts = accumulate(totals.durations[index] for index in range(len(BUCKET_SECONDS)))
        buckets = list(zip(map(floatToGoString, BUCKET_SECONDS), counts, strict=True))
        seconds.add_metric([agent], buckets, totals.seconds)
        tokens.add_metric([agent], totals.tokens)
        cached.add_metric([agent], totals.cached)
        cost.add_metric([agent], totals.cost)
    yield from (ended, seconds, tokens, cached, cost)
