"""A crash inside this process, at a chosen step of some work."""

import itertools


class Crash(BaseException):
    pass


def crashing_from(first):
    """A wrapper for functions, whose calls are counted together and crash from `first` on."""
    steps = itertools.count()

    def crashing(function):
        def step(*args, **options):
            if next(steps) >= first:
                raise Crash
            return function(*args, **options)

        return step

    return crashing
