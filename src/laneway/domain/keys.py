"""Keys made of opaque ids, encoded so that different ids never give the same key."""

import re
from functools import lru_cache
from typing import NewType
from urllib.parse import quote, unquote

SessionKey = NewType("SessionKey", str)
LaneKey = NewType("LaneKey", str)

_CHAPTER = re.compile(r":new:\d+$")

# The part of a session key after the agent's name. All who can read one session of an
# audience can read the others, so history may flow inside it and never across.
Audience = NewType("Audience", str)

# A turn encodes the same few ids some forty times.
_remembered = lru_cache(maxsize=1024)


@_remembered
def encode(part: str) -> str:
    return quote(part, safe="")


@_remembered
def join(*parts: str) -> str:
    return ":".join(map(encode, parts))


def split(key: str) -> list[str]:
    return [unquote(part) for part in key.split(":")]


@_remembered
def session_key(agent: str, audience: Audience) -> SessionKey:
    return SessionKey(f"agent:{encode(agent)}:{audience}")


def in_chapter(first: Audience, chapter: int) -> Audience:
    """The same readers, after `new` has started their session afresh."""
    return first if chapter == 1 else Audience(f"{first}:new:{chapter}")


@_remembered
def first_chapter(audience: Audience) -> Audience:
    return Audience(_CHAPTER.sub("", audience))


@_remembered
def lane_key(agent: str, place: str) -> LaneKey:
    return LaneKey(f"lane:{encode(agent)}:{place}")


def parse_session_key(key: SessionKey) -> tuple[str, Audience]:
    _, agent, audience = key.split(":", 2)
    return unquote(agent), Audience(audience)
