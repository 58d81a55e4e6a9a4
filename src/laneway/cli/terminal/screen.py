"""Shows posts: rendered on a terminal, and as they are written anywhere else."""

import re
from typing import TextIO

from laneway.cli.output import printable
from laneway.domain.posts import PostKind
from laneway.domain.text import one_line
from laneway.platforms.local.client import Thread

_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])")
# Rendering takes about a second for this much, and a person can't read it all anyway.
_LONGEST_RENDERED = 100_000


def write_post(stream: TextIO, text: str, kind: PostKind, label: str | None = None) -> None:
    text = printable(text)
    if stream.isatty() and len(text) <= _LONGEST_RENDERED:
        from laneway.cli.terminal.markdown import render

        render(stream, text, kind, label)
    else:
        print(f"[{label}] {text}" if label else text, file=stream)
    stream.flush()


def status_of(thread: Thread) -> str:
    """One line that says how a thread's latest turns are getting on."""
    summaries = []
    for markdown in list(thread.progress.values())[-2:]:
        state, *details = (line for line in markdown.splitlines() if line.strip(" `"))
        summaries.append(" · ".join([state, *details[-1:]]))
    return printable(one_line(_ESCAPED.sub(r"\1", " │ ".join(summaries)), 300))
