"""Splitting and escaping, for any text. An independent parser reads what is sent."""

import html
import re
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from laneway.platforms.discord import markup as discord
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import has_ink
from laneway.platforms.markdown.dialect import utf16_length
from laneway.platforms.markdown.parser import parse
from laneway.platforms.slack import markup as slack
from laneway.platforms.telegram import markup as telegram
from tests.standins.telegram_rules import parse_html, read_rich, read_text

ZWSP = "\u200b"
READER = MarkdownIt("commonmark").enable(["table", "strikethrough"])

PIECES = [
    *"*_~`[]()<>&|\\#-+=:!@.\"' \n\tx1",
    *["**", "~~", "```", "\n```\n", "\n~~~", "\n\n", "    ", "\n- ", "\n1. ", "\n> ", "\n# "],
    *["\n|a|b|\n|-|:-:|\n|", "](", "https://x.org/", "](https://x.org/p)", "<b>", "</b>"],
    *["<!here>", "<@U1>", "@channel", "&lt;", "&#60;", "&#10;", "&amp;"],
    *["Ж", "Ж", " Ж ", "Я", "😀", "한"],
]
fragments = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
long_texts = st.lists(st.tuples(fragments, st.sampled_from([1, 1, 30, 150])), max_size=3).map(
    lambda runs: "".join(fragment * times for fragment, times in runs)
)
texts = fragments | long_texts | st.text()

thorough = settings(max_examples=150)
everywhere = pytest.mark.parametrize("markup", [slack, telegram, discord])


def letters(text):
    """Markup never uses these, so each must come out, once and in order."""
    return re.findall("[ЖЯ😀한]", text)


def slack_shows(rich):
    return html.unescape(re.sub("<[^>]*>", "", READER.render(rich))).replace(ZWSP, "")


@thorough
@given(texts)
def test_slack_parts_fit_and_ping_nobody(text):
    for part in slack.split(text):
        for sent in part.rich, part.plain:
            assert has_ink(sent)
            assert utf16_length(sent) <= 12_000
            assert not re.search("<(@|!here)", sent)
        assert "<" not in part.plain


@thorough
@given(texts)
def test_telegram_accepts_both_forms_of_each_part(text):
    for part in telegram.split(text):
        shown = read_text({"text": part.rich, "parse_mode": "HTML"})
        assert utf16_length(shown) <= utf16_length(read_text({"text": part.plain})) <= 4096


@thorough
@given(texts)
def test_discord_parts_fit_with_their_fences_balanced(text):
    for part in discord.split(text):
        for sent in part.rich, part.plain:
            assert has_ink(sent)
            assert utf16_length(sent) <= 2000
        fences = re.findall("^```.*", part.rich, re.MULTILINE)
        assert fences[1::2] == ["```"] * len(fences[::2])


@everywhere
@thorough
@given(texts)
def test_nothing_is_dropped_or_reordered(markup, text):
    text = text.replace("https://", "")  # In a link's target, letters are percent-encoded.
    parts = markup.split(text)
    assert bool(parts) == bool(has_ink(text))
    for sent in "".join(p.rich for p in parts), "".join(p.plain for p in parts):
        assert letters(sent) == letters(text)


@thorough
@given(st.lists(st.sampled_from(PIECES[:33] + PIECES[-13:]), min_size=1).map("".join))
def test_escaped_text_is_read_back_as_it_was(text):
    text = "\n".join(filter(None, map(str.strip, text.split("\n")))) or "x"
    markdown = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)
    assert slack_shows(slack.split(markdown)[0].rich).strip() == text
    assert parse_html(telegram.split(markdown)[0].rich) == (text, 0)


def fenced(code):
    fence = "`" * (len(code) + 3)
    return f"Run this?\n{fence}sh\n{code}\n{fence}"


def code_in(rich):
    return [t.content.removesuffix("\n") for t in READER.parse(rich) if t.type == "fence"]


@thorough
@given(fragments, st.sampled_from([1, 100]))
def test_code_is_shown_exactly(fragment, times):
    code = "\n".join([f"x{fragment}x"] * times)
    for markup in slack, discord:
        bodies = [body for part in markup.split(fenced(code)) for body in code_in(part.rich)]
        assert "\n".join(bodies).replace(ZWSP, "") == code
    shown = [parse_html(part.rich)[0] for part in telegram.split(fenced(code))]
    assert "\n".join(shown).removeprefix("Run this?").lstrip("\n") == code


@thorough
@given(fragments)
def test_a_code_span_is_shown_exactly(fragment):
    code, ticks = f"x{fragment}".replace("\n", " "), "`" * 99
    markdown = f"a {ticks} {code} {ticks}"
    for markup in slack, discord:
        tokens = READER.parseInline(markup.split(markdown)[0].rich)[0].children
        assert [token.content.replace(ZWSP, "") for token in tokens] == ["a ", code]
    assert parse_html(telegram.split(markdown)[0].rich) == (f"a {code}", 1)


@everywhere
@settings(max_examples=500)
@given(st.lists(st.sampled_from([*PIECES[:25], *"abc2", "\n\n", "\xa0"]), max_size=8).map("".join))
def test_the_short_cut_agrees_with_the_parser(markup, text):
    if has_ink(text):
        assert markup.split(text) == splitting.fill(parse(text), markup._DIALECT)


def steps(split, text):
    """Function calls stand in for time, because they don't vary with the machine's load."""
    events = Counter()
    sys.setprofile(lambda frame, event, argument: events.update((event,)))
    try:
        split(text)
    finally:
        sys.setprofile(None)
    return events.total()


@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ("", "Some **bold** text.\n\n"),
        ("", "*a* "),
        ("|a|b|\n|-|-|\n", "|one|two|\n"),
        ("", "[a]("),
        ("", "> # h\nb\n"),
        ("", "a|b\n-|-\n- "),
    ],
)
def test_work_grows_in_step_with_the_text(head, unit):
    small, large = (head + unit * (size // len(unit)) for size in (3_000, 9_000))
    assert steps(telegram.split, large) < 4.5 * steps(telegram.split, small)


@thorough
@given(texts)
def test_telegram_accepts_each_rich_message_and_it_says_the_same(text):
    for part in telegram.split(f"# x\n\n{text}".replace("https://", "")):
        if part.structured:
            shown, _ = read_rich({"rich_message": {"html": part.structured}})
            assert set(letters(shown)) == set(letters(part.plain))
