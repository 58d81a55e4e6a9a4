"""Keeping known secrets out of what is posted."""

import re
from collections.abc import Iterable

from laneway.domain.text import literal

SHORTEST_SECRET = 8
"""Anything shorter is likely to be an ordinary word as well."""

_STARS = "•••"
# A key is often cut short: in a tool's title, or in an answer that is still arriving. Any run of
# this many of its characters is masked, which is more than the prefix that a vendor's keys share.
_PIECE = 16
# With backslashes, because Markdown escapes a key's underscores.
_KEY_LIKE = re.compile(rf"[\w+/=.:\\-]{{{_PIECE},}}", re.ASCII)


class Mask:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        known = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._whole = sorted(known, key=len, reverse=True)
        keys = {key for key in known if _KEY_LIKE.fullmatch(key) and "://" not in key}
        self._pieces = {key[at : at + _PIECE] for key in keys for at in _starts(key)}
        self._spellings = [
            spelling
            for secret in self._whole
            if secret not in keys
            for spelling in {secret, literal(secret, len(secret))}
        ]

    def markdown(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, _STARS)
        return _KEY_LIKE.sub(self._mask_pieces, text) if self._pieces else text

    def file(self, content: bytes) -> bytes:
        """The length stays, so that a binary file's offsets still hold."""
        for secret in self._whole:
            encoded = secret.encode(errors="replace")
            content = content.replace(encoded, b"*" * len(encoded))
        return content

    def _mask_pieces(self, match: re.Match[str]) -> str:
        word = match[0].replace("\\", "")
        found = [at for at in _starts(word) if word[at : at + _PIECE] in self._pieces]
        return f"{word[: found[0]]}{_STARS}{word[found[-1] + _PIECE :]}" if found else match[0]


def _starts(text: str) -> range:
    return range(len(text) - _PIECE + 1)
