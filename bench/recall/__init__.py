"""Long engineering conversations, with questions whose evidence is known. Model-labelled.

A topic is a paragraph of `english.txt` or `korean.txt`. A turn is `REQUEST | ANSWER`.

    =  settles the matter             +  follows it in the same thread
    >  changes it, much later         ~  shares its words, and is no evidence
    ?  a question: the first is direct, and the second a paraphrase

The ranking was tuned on those two files. The two in `held_out/` give the figure in the docs, so
never tune on them.
"""

import random
import re
import tomllib
from pathlib import Path
from typing import NamedTuple

LANGUAGES = ("english", "korean")
_HERE = Path(__file__).parent


class Said(NamedTuple):
    thread: int
    speaker: str
    text: str
    answer: str
    at: float = 1.7e9
    """When the conversation began, or the day's part of it."""


class Question(NamedTuple):
    text: str
    evidence: list[str]
    """The answers that must reach the prompt whole, the oldest first."""
    paraphrased: bool
    changed: bool


def questions(language, *, held_out):
    for topic in _topics(language, held_out):
        evidence = [line.split(" | ")[1] for mark, line in topic if mark in "=+>"]
        changed = any(mark == ">" for mark, _ in topic)
        for number, text in enumerate(line for mark, line in topic if mark == "?"):
            yield Question(text, evidence, number > 0, changed)


def conversation(language, turns, seed, *, held_out):
    """Every topic, scattered among routine threads. A third of the evidence is in a long answer."""
    dice = random.Random(seed)
    lists = tomllib.loads((_HERE / "routine.toml").read_text())[language]

    def draw(match):
        return dice.choice(lists[match[1]]) if match[1] in lists else str(dice.randint(3, 900))

    def some(kind, count):
        return re.sub(r"\{(\w+)\}", draw, " ".join(dice.choices(lists[kind], k=count)))

    def routine(count):
        return [(some("asks", 1), some("says", dice.choice([2, 4, 8, 25]))) for _ in range(count)]

    def written(topic, marks):
        for text, answer in (line.split(" | ") for mark, line in topic if mark in marks):
            long = dice.random() < 1 / 3
            yield text, f"{some('says', 12)}\n\n{answer}\n\n{some('says', 8)}" if long else answer

    threads = []
    for topic in _topics(language, held_out):
        settled = dice.uniform(0, 0.7)
        times = {"=+": settled, ">": dice.uniform(settled + 0.1, 0.95), "~": dice.random()}
        for marks, at in times.items():
            if found := list(written(topic, marks)):
                threads.append(
                    (at, routine(dice.randrange(2)) + found + routine(dice.randrange(2)))
                )
    while sum(len(thread) for _, thread in threads) < turns:
        threads.append((dice.random(), routine(dice.randint(1, 5))))
    return [
        Said(number, dice.choice(lists["people"]), *turn)
        for number, (_, thread) in enumerate(sorted(threads))
        for turn in thread
    ]


def _topics(language, held_out):
    folder = _HERE / "held_out" if held_out else _HERE
    _, *paragraphs = (folder / f"{language}.txt").read_text().split("\n\n")
    return [[(line[0], line[2:]) for line in lines.splitlines()] for lines in paragraphs]
