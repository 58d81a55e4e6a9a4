"""The base of the runtime's working parts."""

from msgspec import Struct


class Component(Struct, dict=True, eq=False):
    """Its fields are what it is handed, and `__post_init__` adds the state that it keeps.

    A dataclass would do, but defining each takes half a millisecond of the gateway's start.
    """
