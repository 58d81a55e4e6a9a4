"""How long to pause between attempts."""

from collections.abc import Iterator


def backoff(first: float = 0.5, longest: float = 60) -> Iterator[float]:
    """Pauses that double, up to a ceiling."""
    while True:
        yield first
        first = min(first * 2, longest)
