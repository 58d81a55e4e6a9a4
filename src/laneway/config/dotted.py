"""Keys as they are typed: `sessions.dm_scope`, `bindings[2].allow`, `agents."v1.2".cwd`."""

import re
from typing import Any

from laneway.config.problems import InputError, Key, dotted, quoted, unknown

_STEP = re.compile(r"""\[(\d{1,9})\]|\.(?:"([^"]*)"|'([^']*)'|([^.\[\]"'\s]+))""")
_NAMED_ENTRIES = ("agents", "accounts", "people", "authors", "projects", "webhooks")
_OPENCLAW_NAMES: dict[Key, Key] = {
    ("conversationRuntime", "dmScope"): ("sessions", "dm_scope"),
    ("session", "dmScope"): ("sessions", "dm_scope"),
    ("sessions", "dmScope"): ("sessions", "dm_scope"),
    ("session", "identityLinks"): ("people",),
    ("agents", "defaults", "maxConcurrent"): ("turns", "max_concurrent"),
    ("agents", "defaults", "timeoutSeconds"): ("turns", "timeout"),
    ("messages", "queue", "mode"): ("turns", "mid_run"),
}


def parse_key(text: str) -> Key:
    """Positions in a list count from 1, and `bindings.2` is `bindings[2]`."""
    key: Key = ()
    source, at = f".{text}", 0
    while at < len(source):
        if not (step := _STEP.match(source, at)):
            examples = "sessions.dm_scope or bindings[1].allow"
            raise InputError(f"{quoted(text)} is not a key. Write one such as {examples}.")
        word, at = step[step.lastindex or 0], step.end()
        is_name = len(key) == 1 and key[0] in _NAMED_ENTRIES
        if step[1] or (step[4] and re.fullmatch("[0-9]{1,9}", word) and key and not is_name):
            if int(word) == 0:
                raise InputError(f"{text}: positions in a list count from 1.")
            key = (*key, int(word) - 1)
        else:
            key = (*key, word)
    for theirs, ours in _OPENCLAW_NAMES.items():
        if key[: len(theirs)] == theirs:
            return ours + key[len(theirs) :]
    if key[0] in ("conversationRuntime", "session"):
        raise InputError(
            f"{text} has no key of its own here. sessions.dm_scope says which direct messages "
            'share a session, and "per-account-channel-peer" keeps accounts apart.'
        )
    return key


def look_up(tree: Any, key: Key) -> Any:
    for depth, step in enumerate(key):
        where = dotted(key[:depth])
        if isinstance(step, int) and isinstance(tree, list | tuple):
            if step >= len(tree):
                raise InputError(f"{where} has no entry {step + 1}: it holds {len(tree)}.")
        elif not isinstance(tree, dict) or not tree:
            raise InputError(f"There is no {dotted(key[: depth + 1])}.")
        elif step not in tree:
            raise InputError(f"{where or 'In the config'}: {unknown('key', str(step), [*tree])}")
        tree = tree[step]
    return tree
