"""Dates as terms, so that "on 8 May" finds what was said on that day.

An entry is ranked as if it held two more words, for its month and its day. Each ends with the year,
so that a date without one is the start of the word.
"""

import re
from datetime import datetime
from functools import lru_cache

from laneway.domain.terms import Term

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?:,? (?P<year>\d{4}))?\b"
# The first that matches a stretch of text takes it. A month alone needs "in", since may is a verb.
_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        r"\b(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)\b",
        rf"\b{_DAY} (?:of )?(?P<month>{_NAME}){_YEAR}",
        rf"\b(?P<month>{_NAME}) {_DAY}{_YEAR}",
        rf"\b(?P<month>{_NAME}),? (?P<year>\d{{4}})\b",
        rf"\b(?:in|of|during|last|early|late) (?P<month>{_NAME})\b",
        r"(?:(?P<year>\d{4})년 ?)?\b(?P<month>\d\d?)월(?: ?(?P<day>\d\d?)일)?",
    )
]
# Every time zone's day starts on a quarter of an hour.
_QUARTER_HOUR = 900


def date_words(at: float) -> str:
    return _date_words(int(at // _QUARTER_HOUR))


def dates_in(text: str) -> dict[Term, float]:
    """A day brings its month too, since people tell of a thing some days later."""
    found: dict[Term, float] = {}
    for form in _FORMS:
        for date in map(re.Match.groupdict, form.finditer(text)):
            name, year = date["month"].lower(), date.get("year") or ""
            month = int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1
            found[Term(f"0m{month:02}{year}")] = 1
            if day := date.get("day"):
                found[Term(f"0d{month:02}{day:0>2}{year}")] = 1
        text = form.sub("", text)
    return found


@lru_cache(maxsize=1024)
def _date_words(quarter_hour: int) -> str:
    return datetime.fromtimestamp(quarter_hour * _QUARTER_HOUR).strftime("0m%m%Y 0d%m%d%Y")
