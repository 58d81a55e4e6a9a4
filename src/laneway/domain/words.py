"""What a search matches: the starts of words, and any part of Korean, Chinese or Japanese text."""

import re
from unicodedata import normalize

from laneway.domain.errors import LanewayError

LONGEST_QUERY = 1000
MOST_WORDS = 32

# Scripts in which a space doesn't mark where each word starts: Thai, kana, Han and Hangul.
DENSE = "\u0e00-\u0e7f\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3"
LETTER = rf"[^\W_{DENSE}]"
words_in = re.compile(rf"{LETTER}+|[{DENSE}]+").findall
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
"""Where a part of a name such as `getUserProfile` starts."""
is_dense = re.compile(rf"[{DENSE}]").match

# Someone who asks for 배포를 wants 배포는 too. Two syllables always stay.
PARTICLE = re.compile(
    r"(?:(?<=\w\w)|(?<=[a-z0-9]))"
    r"(?:에서는|에서|에게|으로|부터|까지|처럼|보다|[은는이가을를의에와과로도만])\b"
)
LONGEST_TERM = 24
_SNIPPET_BEFORE, _SNIPPET_AFTER = 60, 140


def terms_of(text: str) -> set[str]:
    """What an index keeps of a text: its words, and each pair of syllables in dense scripts."""
    terms = set()
    for word in set(words_in(normalize("NFKC", text))):
        if word.isascii() and (word.islower() or word.isdigit()):
            terms.add(word[:LONGEST_TERM])
        elif is_dense(word):
            terms.update([word[at : at + 2] for at in range(len(word))])
        else:
            terms.update([part[:LONGEST_TERM] for part in with_parts(word)])
    return terms


def with_parts(word: str) -> list[str]:
    """A word in lower case, and its parts if it has humps."""
    parts = () if word.islower() else HUMP.split(word)
    return [lower(word), *map(lower, parts)] if len(parts) > 1 else [lower(word)]


def is_whole(word: str) -> bool:
    """A single letter starts too many words to mean anything but itself."""
    return len(word) == 1 and not is_dense(word)


class Query:
    """Words that must all be there, in any order. No character has a special meaning."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_QUERY:
            raise LanewayError(f"a search takes up to {LONGEST_QUERY:,} characters")
        words = set(words_in(PARTICLE.sub("", _fold(text))))
        if len(words) > MOST_WORDS:
            raise LanewayError(f"a search takes up to {MOST_WORDS} words")
        # Longer words are rarer, so trying them first rules out the most.
        self._words = sorted(words, key=lambda word: (-len(word.encode()), word))
        self._patterns = [re.compile(_pattern(word)) for word in self._words]

    @property
    def starts(self) -> list[str]:
        """A text can match only if, for each of these, one of its terms starts with it."""
        starts = []
        for word in self._words:
            if is_dense(word):
                starts += [word[at : at + 2] for at in range(max(1, len(word) - 1))]
            else:
                starts.append(word[:LONGEST_TERM])
        return list(dict.fromkeys(starts))[:MOST_WORDS]

    def snippet(self, text: str) -> str | None:
        """One line from around the match, or None if the text doesn't match."""
        folded = _fold(text)
        found = []
        for pattern in self._patterns:
            if not (match := pattern.search(folded)):
                return None
            found.append(match.start())
        shown = text if len(text) == len(folded) else normalize("NFKC", text)
        start, end = max(0, found[0] - _SNIPPET_BEFORE), found[0] + _SNIPPET_AFTER
        line = " ".join(shown[start:end].split())
        return f"{'…' if start else ''}{line}{'…' if end < len(shown) else ''}"


def lower(text: str) -> str:
    """Every character keeps its position, which Turkish İ otherwise would not."""
    # One Greek letter has a form of its own for a word's end, where a prefix has none.
    return text.replace("İ", "i").lower().replace("ς", "\u03c3")


def _fold(text: str) -> str:
    return lower(normalize("NFKC", text))


def _pattern(word: str) -> str:
    if is_dense(word):
        return word
    # With the word ahead of the look-behind, the engine skips straight to it.
    pattern = rf"{word}(?<!{LETTER}{word})"
    return rf"{pattern}(?!{LETTER})" if is_whole(word) else pattern
