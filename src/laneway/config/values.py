"""The kinds of value that the API and the command line share with the config."""

from laneway.values import Period, seconds

__all__ = ["Period", "seconds"]
