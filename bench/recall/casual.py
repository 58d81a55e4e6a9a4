"""Two friends who talk now and then for a year, in short turns. Model-labelled.

A paragraph of `casual.txt` is an exchange. `? 2,4 QUESTION` has its second and fourth lines as
evidence, and {day} or {month} in it is when they were said. The ranking was tuned on all of it.
"""

import random
import re
import time
import tomllib
from pathlib import Path

from bench.recall import Question, Said

LAYOUTS = ("a thread a day", "a thread a line", "with the agent")
_HERE = Path(__file__).parent
_DAYS, _LINES_A_DAY = 24, 26


def conversation(layout, seed):
    """The turns and the questions. With the agent, it says every second line."""
    dice = random.Random(seed)
    lists = tomllib.loads((_HERE / "routine.toml").read_text())["casual"]
    _, *paragraphs = (_HERE / "casual.txt").read_text().strip().split("\n\n")
    turns, questions = [], []

    def chatter(count, friend):
        def draw(match):
            return dice.choice(lists.get(match[1], [friend]))

        for _ in range(count):
            speaker = "Eli" if friend == "Noor" else "Noor"
            line = " ".join(dice.sample(lists["says"], dice.randint(2, 3)))
            yield speaker, re.sub(r"\{(\w+)\}", draw, line)
            friend = speaker

    for day, paragraph in enumerate(dice.sample(paragraphs, _DAYS)):
        at, rows = 1.673e9 + day * 14 * 86400, paragraph.splitlines()
        told = [tuple(row.split(": ", 1)) for row in rows if row[0] != "?"]
        lines = [*[*chatter(dice.randrange(2, 20), told[0][0])][::-1], *told]
        lines += chatter(_LINES_A_DAY - len(lines), told[-1][0])
        if layout == "with the agent":
            pairs = zip(lines[::2], lines[1::2], strict=True)
            turns += [Said(day, *first, second, at) for first, (_, second) in pairs]
        else:
            for line in lines:
                turns.append(Said(day if layout == "a thread a day" else len(turns), *line, "", at))
        dates = {"day": "%-d %B, %Y", "month": "%B %Y"}
        dates = {name: time.strftime(form, time.gmtime(at)) for name, form in dates.items()}
        for _, numbers, text in (row.split(" ", 2) for row in rows if row[0] == "?"):
            evidence = [told[int(number) - 1][1] for number in numbers.split(",")]
            questions.append(Question(text.format(**dates), evidence, False, False))
    return turns, questions
