"""A scenario yields each case's name and figures. Its docstring states the method."""

from bench.scenarios import platforms

_ALL = [platforms.platforms, platforms.postgresql]
SCENARIOS = {scenario.__name__: scenario for scenario in _ALL}
OFFLINE = {"peers", "new_thread", "open_threads"}
"""These run other people's programs, and so only where there is no network."""
