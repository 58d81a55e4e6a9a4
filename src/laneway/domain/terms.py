"""What ranking matches: the words that carry a request's meaning, in any of their forms."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from snowballstemmer import stemmer

from laneway.domain import words
from laneway.domain.words import HUMP, LETTER, is_dense

# Stems that agree this far count as one: config and configuration, format and formatter. It also
# serves the languages that the stemmer doesn't know.
_ROOT_LETTERS = 6

_FILLERS = frozenset(
    words.words_in(
        """
        about after again all also am an and any anyone anything are aren as at be because been
        ever get gets got out up
        before being both but by can could couldn did didn do does doesn doing don done each for
        from had has hasn have haven having he hello her here hers hi him his how if in into is isn
        it its just let ll many may me might much must my no nor not now of ok okay on or our ours
        please re shall she should shouldn so some something still such than thank thanks that the
        their them then there these they this those to too us ve very was wasn we were weren what
        when where whether which while who whom whose why will with would wouldn yes you your yours
        그 이 저 것 거 건 게 수 때 좀 더 안 못 잘 왜 몇 뭐 뭘 네 제 내 그거 이거 그럼 그리고 우리
        저희 혹시 해 돼 줘 해요 돼요 하죠 했지 했죠 했어 하기로 하나요 되나요 할까요 합니다
        있어 있죠 있나요 있어요 있습니다 주세요 알려줘
        """
    )
)
# No stemmer joins these.
_IRREGULAR = {
    form: forms
    for forms in map(
        str.split,
        re.split(
            r",\s+",
            """begin began begun, break broke broken, bring brought, build built, buy bought,
            catch caught, child children, choose chose chosen, draw drew drawn, drive drove,
            eat ate, feel felt, find found, freeze froze frozen, give gave given, grow grew,
            hide hid hidden, hold held, index indices, keep kept, leave left, lose lost, make made,
            meet met, pay paid, run ran, sell sold, send sent, speak spoke, spend spent,
            take took taken, teach taught, throw threw thrown, win won, write wrote written""",
        ),
    )
    for form in forms
}

# What makes a Korean noun a verb, with all that follows: 배포했나요, 삭제돼, 담당자였죠.
_ENDING = re.compile(
    r"(?<=\w\w)(?:[하했해할합되됐돼될됩였]|이[었에야죠]|입니|인가|예요|[한된]$|[야죠]$).*"
)
_QUESTION_WORD = re.compile("뭐|뭘|무슨|무엇|어느|어떤|어떻|어디|언제|얼마|누가|누구|며칠|것")
_PARTICLES = "은는이가을를의에와과로도만"
_WORD = re.compile(rf"(?:(?<!{LETTER})|{HUMP.pattern}){LETTER}+")
_NAME = re.compile(r"`[^`\n]{1,60}`|\b[a-z]*[A-Z0-9][A-Za-z0-9]*|[a-z]+(?=[가-힣])")
_LONE_SYLLABLE = re.compile(rf"(?<![가-힣]).[{_PARTICLES}]?(?![가-힣])")


class Term(NamedTuple):
    start: str
    """What all its forms start with."""
    root: str = ""
    """What they are reduced to. With no root, as in a dense script, the start alone matches."""

    @property
    def word(self) -> str:
        """The same for the two terms of an irregular word, such as run and ran."""
        return self.root or self.start

    def accepts(self, indexed: str) -> bool:
        """Whether a term of the index that starts like this one is a form of it."""
        if self.root:
            return _root(indexed) == self.root
        return not self._is_korean_syllable or indexed[1:] in _PARTICLES

    def positions(self, text: str, lowered: str, since: int = 0) -> Iterator[int]:
        """Where it stands in a normalized text."""
        at, root = since - 1, self.root
        word = _WORD if not is_dense(self.start) else self._is_korean_syllable and _LONE_SYLLABLE
        while (at := lowered.find(self.start, at + 1)) >= 0:
            if not word or (
                (found := word.match(text, at))
                and (not root or root in _roots_at_start(found[0][:64]))
            ):
                yield at

    @property
    def _is_korean_syllable(self) -> bool:
        return len(self.start) == 1 and "가" <= self.start <= "힣"


def terms_in(text: str) -> dict[Term, float]:
    """Each term of a request, with its share of a word, in the order of their first use."""
    found: dict[Term, float] = {}
    for word in dict.fromkeys(words.words_in(normalize("NFKC", text))):
        terms = _syllables(word) if is_dense(word) else _stems(word)
        for term in terms:
            found[term] = max(found.get(term, 0), 1 / len(terms) if is_dense(word) else 1)
    return found


def names_in(text: str) -> dict[Term, float]:
    """The terms that look like names: `ruff`, ESLint, p99, and any Latin word in Korean text."""
    return terms_in(" ".join(_NAME.findall(text)))


def starts_in(text: str) -> dict[Term, float]:
    """Every word as it stands, for a search whose terms found nothing."""
    found = words.words_in(words.lower(normalize("NFKC", text)))
    return {
        Term(word[: words.LONGEST_TERM]): 1 for word in found if word[1:] and not is_dense(word)
    }


def _stems(word: str) -> list[Term]:
    # US and IT are no fillers.
    is_acronym = word.isupper() and len(word) == 2 and word != "OK"
    parts = [part for part in words.with_parts(word) if is_acronym or part not in _FILLERS]
    return [term for part in parts if part[1:] or part.isdigit() for term in _forms(part)]


def _forms(word: str) -> list[Term]:
    root = _root(word)
    # A stem's last vowel may be in no form of the word: use and using, librari and library.
    start = root[:-1] if root[2:] and root[-1] in "eiy" else root
    _, *others = _IRREGULAR.get(word, [word])
    starts = {start, *(form[:_ROOT_LETTERS] for form in others)}
    return [Term(one, root) for one in sorted(starts) if not one.startswith(tuple(starts - {one}))]


def _syllables(word: str) -> list[Term]:
    stem = words.PARTICLE.sub("", _ENDING.sub("", word))
    if len(stem) == 2 and stem[1] in "은는을를":
        stem = stem[0]
    if word in _FILLERS or stem in _FILLERS or stem in _PARTICLES or _QUESTION_WORD.match(word):
        return []
    return [Term(stem[at : at + 2]) for at in range(max(1, len(stem) - 1))]


@lru_cache(maxsize=4096)
def _root(word: str) -> str:
    if not word.isalpha():
        return word[: words.LONGEST_TERM]
    return _stem(_IRREGULAR.get(word, [word])[0])


def _stem(word: str) -> str:
    # A stemmer costs next to nothing to make, and threads can't share one.
    stem: str = stemmer("english").stemWord(word)
    return stem[:_ROOT_LETTERS] if stem[1:] and word.startswith(stem[:-1]) else word[:_ROOT_LETTERS]


@lru_cache(maxsize=4096)
def _roots_at_start(word: str) -> tuple[str, ...]:
    """Of the whole word, and of its first part."""
    return tuple(map(_root, words.with_parts(word)[:2]))
