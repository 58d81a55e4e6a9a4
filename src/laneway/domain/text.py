"""Putting other people's text inside our own, where it must stay text."""

import re

_MARKUP = re.compile(r"([\\`*_~|\[\]<>#])")


def clip(text: str, limit: int) -> str:
    """At most `limit` characters. The middle goes, because conclusions come last."""
    gap = " […] "
    if len(text) <= limit:
        return text
    if limit <= 2 * len(gap):
        return text[:limit]
    tail = (limit - len(gap)) // 3
    return text[: limit - len(gap) - tail] + gap + text[-tail:]


def one_line(text: str, limit: int = 80) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def literal(text: str, limit: int = 80) -> str:
    """One line of Markdown that shows the text as it is."""
    return _MARKUP.sub(r"\\\1", one_line(text, limit))


def as_plain(markdown: str) -> str:
    """Without the escapes of `literal`, for a place that shows no Markdown."""
    return re.sub(r"\\(.)", r"\1", markdown)


def code(text: str, limit: int = 80) -> str:
    """One line of code that nothing in the text can close."""
    line = one_line(text, limit)
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", line))])
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def quoted(text: str) -> str:
    return "> " + "\n> ".join(text.splitlines())


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    units = [(days, "d"), (hours, "h"), (minutes, "min"), (rest, "s")]
    first = next(index for index, (count, _) in enumerate(units) if count)
    return " ".join(f"{count} {unit}" for count, unit in units[first : first + 2] if count)


def in_bytes(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.0f} kB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def dollars(amount: float) -> str:
    return "under $0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def safe_name(name: str) -> str:
    """A name that is one ordinary file everywhere, and harmless in a shell command."""
    last = re.split(r"[/\\]", name)[-1]
    stem, dot, suffix = re.sub(r"[^\w.-]+", "_", last).lstrip(".-").rpartition(".")
    return (f"{stem[:48]}.{suffix[:12]}" if dot else suffix[:48]) or "file"
