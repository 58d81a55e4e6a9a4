"""A scenario yields each case's name and figures. Its docstring states the method."""

from bench.scenarios import (
    agents,
    cluster,
    interfaces,
    memory,
    network,
    peers,
    platforms,
    projects,
    scale,
    sizes,
    waiting,
)

_ALL = [
    *(platforms.platforms, platforms.postgresql, peers.peers),
    *(sizes.rendering, sizes.answers),
    *(scale.history, scale.lanes, scale.bindings, scale.accounts, scale.schedules),
    *(interfaces.terminal, interfaces.api, interfaces.reports, interfaces.console),
    *(waiting.behind, waiting.hops, waiting.paced),
    *(scale.erasure, sizes.attachments),
    *(memory.recall, memory.recall_time),
    cluster.cluster,
    network.proxy,
    *(projects.checkouts, projects.changes),
    *(agents.new_thread, agents.first_request, agents.open_threads),
]
SCENARIOS = {scenario.__name__: scenario for scenario in _ALL}
OFFLINE = {"peers", "new_thread", "first_request", "open_threads"}
"""These run other people's programs, and so only where there is no network."""
