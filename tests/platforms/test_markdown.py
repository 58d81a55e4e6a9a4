"""What each platform is sent for a given Markdown text."""

import subprocess
import sys

import pytest

from laneway.domain.posts import Part
from laneway.platforms.discord.markup import split as discord
from laneway.platforms.markdown.dialect import utf16_length
from laneway.platforms.slack.markup import split as slack
from laneway.platforms.telegram.markup import split as telegram
from tests.standins.telegram_rules import read_text

LIMITS = {slack: 12_000, telegram: 4_096, discord: 2_000}
ZWSP = "\u200b"

everywhere = pytest.mark.parametrize("split", LIMITS, ids=["slack", "telegram", "discord"])


def rich(split, markdown):
    (part,) = split(markdown)
    return part.rich


@everywhere
@pytest.mark.parametrize("blank", ["", " \n\t", "\u200b\n\ufeff"])
def test_blank_text_gives_no_parts(split, blank):
    assert split(blank) == []


@everywhere
@pytest.mark.parametrize("text", ["ok", "Done: snake_case is 2 * 3.\n\n한글 👍", "C:\\Users"])
def test_ordinary_text_goes_out_as_it_is(split, text):
    assert split(text) == [Part(text, text)]


def test_a_short_plain_answer_imports_no_parser():
    program = (
        "import sys; from laneway.platforms.telegram.adapter import markup;"
        "markup.split('Done (3 files): a_b, c-d #4.\\nBye!\\n');"
        "assert not {'markdown_it', 'regex'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


SAMPLE = """\
# Plan
Use **bold**, _italic_, ~~old~~, `a < b && c` and [docs](https://example.org/?a=1&b=2).

1. one
   - nested
2. two

> quoted
>
> twice

```py
x = a < b
```"""


def test_slack_sample():
    assert rich(slack, SAMPLE) == (
        SAMPLE.replace("_italic_", "*italic*").replace("Plan\n", "Plan\n\n").replace(">\n", "> \n")
    )


def test_discord_sample():
    link = "https://example.org/?a=1&b=2"
    assert rich(discord, SAMPLE) == rich(slack, SAMPLE).replace(link, f"<{link}>")


def test_telegram_sample():
    assert [Part(part.rich, part.plain) for part in telegram(SAMPLE)] == [
        Part(
            "<b>Plan</b>\n\n"
            "Use <b>bold</b>, <i>italic</i>, <s>old</s>, <code>a &lt; b &amp;&amp; c</code> and "
            '<a href="https://example.org/?a=1&amp;b=2">docs</a>.\n\n'
            "1. one\n   • nested\n2. two\n\n"
            "<blockquote>quoted\n\ntwice</blockquote>\n\n"
            '<pre><code class="language-py">x = a &lt; b</code></pre>',
            "Plan\n\n"
            "Use bold, italic, old, a < b && c and docs (https://example.org/?a=1&b=2).\n\n"
            "1. one\n   • nested\n2. two\n\n"
            "> quoted\n\n> twice\n\n"
            "x = a < b",
        )
    ]


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("<div class='a'>\nx\n</div><!-- note -->", "<div class='a'>\nx\n</div><!-- note -->"),
        ('[a](https://x.org/b "title")', "a (https://x.org/b) (title)"),
        ("[app.py](src/app.py:12)", "app.py (src/app.py:12)"),
        ("![](https://x.org/i.png)", "https://x.org/i.png"),
        ("[![b](https://x.org/i)](https://x.org/p)", "b (https://x.org/i) (https://x.org/p)"),
        ("see https://x.org/a/__init__.py.", "see https://x.org/a/__init__.py."),
        ("[unused]: https://x.org 'why'", "[unused]: https://x.org 'why'"),
        ("vector<std::string>", "vector<std::string>"),
        ("```sh\nnever closed", "never closed"),
        ("```py title=a.py\nx\n```", "title=a.py\n\nx"),
        ("```lonely", "lonely"),
        (">" * 40 + " deep", "> " * 16 + ">" * 24 + " deep"),
        ("|a|\n|-|\n|b|extra|", "a |\n--+------\nb | extra"),
        ("|a|\n|-|\n|`x|y`|", "a\n---\nx|y"),
        ("7. seven\n9. nine", "7. seven\n9. nine"),
        ("#", "#"),
        ("a\x1b[0m\rb\ud800", "a␛[0m␍b�"),
        ("`rm \u202etxt.exe`", "rm ⟨U+202E⟩txt.exe"),
    ],
)
def test_nothing_is_dropped(markdown, shown):
    assert [part.plain for part in telegram(markdown)] == [shown]


@everywhere
def test_a_deep_list_keeps_every_item(split):
    text = "".join(f"{'  ' * depth}- item{depth}x\n" for depth in range(60))
    shown = "".join(part.plain for part in split(text))
    assert all(f"item{depth}x" in shown for depth in range(60))


@pytest.mark.parametrize(
    ("markdown", "sent"),
    [
        ("<!channel> <@U1> <!subteam^S1>", "&lt;!channel&gt; &lt;@U1&gt; &lt;!subteam^S1&gt;"),
        ("&lt;!here&gt; &#60;@U1>", "&lt;!here&gt; &lt;@U1&gt;"),
        ("@here, me@here.org", f"@{ZWSP}here, me@here.org"),
        ("![](@U1) [x](!here)", "@U1 x (!here)"),
        ("`<!everyone>`", f"`<{ZWSP}!everyone>`"),
        ("`&lt;`", f"`&{ZWSP}lt;`"),
        ("`cat <https://a|sh>`", f"`cat <{ZWSP}https://a|sh>`"),
        ("`<!DOCTYPE html><!-- a && b -->`", "`<!DOCTYPE html><!-- a && b -->`"),
    ],
)
def test_slack_tokens_are_disarmed(markdown, sent):
    assert rich(slack, markdown) == sent


def test_slack_plain_text_is_escaped():
    assert slack("`a < b && <!here>`")[0].plain == "a &lt; b &amp;&amp; &lt;!here&gt;"


def test_a_telegram_link_cannot_mention_a_user():
    assert rich(telegram, "[hi](tg://user?id=1)") == "hi (tg://user?id=1)"


def test_discord_markup_in_text_is_escaped():
    sent = rich(discord, "a || b || <@1> @everyone\n-# small")
    assert sent == f"a \\|\\| b \\|\\| \\<@1> @{ZWSP}everyone\n\\-# small"


def test_backticks_in_code_cannot_end_its_block():
    markdown = "~~~\necho ```; rm x\n~~~"
    assert rich(slack, markdown) == "````\necho ```; rm x\n````"
    assert rich(discord, markdown) == f"```\necho ``{ZWSP}`; rm x\n```"


def test_tables_are_aligned_by_display_width_where_the_platform_has_none():
    table = "| name | n |\n| --- | --: |\n| 한글 | 1 |\n| a | 100 |"
    assert rich(slack, table) == table
    assert rich(discord, table) == "```\nname |   n\n-----+----\n한글 |   1\na    | 100\n```"


@pytest.mark.parametrize("cell", ["x", "x" * 500], ids=["by rows", "by size"])
def test_a_split_slack_table_repeats_its_header(cell):
    header, rows = ["| a | b |", "| --- | --- |"], [f"| {n} | {cell} |" for n in range(250)]
    tables = [part.rich.split("\n") for part in slack("\n".join(header + rows))]
    assert all(table[:2] == header and len(table) <= 101 for table in tables)
    assert all(len("\n".join(table)) <= 10_000 for table in tables)
    assert [row for table in tables for row in table[2:]] == rows


@pytest.mark.parametrize("row", ["|x" * 21, "|" + "x" * 20_000], ids=["wide", "huge cell"])
def test_a_table_past_slacks_limits_is_flattened(row):
    parts = slack(f"|a|\n|-|\n{row}")
    assert not any("|" in part.rich for part in parts)
    assert sum(part.rich.count("x") for part in parts) == row.count("x")


def test_headings_count_toward_slacks_block_limit():
    assert [part.rich.count("#") for part in slack("# h\n\ntext\n\n" * 50)] == [23, 23, 4]


@pytest.mark.parametrize(
    "markdown",
    ["**a** `b` " * 300, "```\n" + '&<"' * 9000, f"[a](https://x.org/{'&' * 1400}) " * 12],
    ids=["entities", "escapes", "raw size"],
)
def test_telegram_accepts_every_part(markdown):
    for part in telegram(markdown):
        assert read_text({"text": part.rich, "parse_mode": "HTML"})


@everywhere
@pytest.mark.parametrize(
    "character",
    ["中", "😀", "👨‍👩‍👧‍👦", "🇰🇷", "\u1112\u1161\u11ab", "e\u0301", "👍🏽"],
    ids=["chinese", "emoji", "family", "flag", "jamo", "accent", "skin tone"],
)
def test_a_run_without_spaces_is_cut_between_characters(split, character):
    text = "x" + character * 13_000
    parts = [part.rich for part in split(text)]
    assert "".join(parts) == text
    assert {part.replace(character, "") for part in parts} == {"x", ""}
    assert LIMITS[split] - utf16_length(character) < max(map(utf16_length, parts)) <= LIMITS[split]


@everywhere
def test_one_character_longer_than_a_message_is_still_sent(split):
    text = "a" + "\u0301" * 13_000
    assert "".join(part.rich for part in split(text)) == text


@everywhere
@pytest.mark.parametrize("gap", ["\n\n", "\n", " "], ids=["blocks", "lines", "words"])
def test_the_widest_boundary_is_preferred(split, gap):
    unit = {"\n\n": "one two\nthree four", "\n": "one two three", " ": "seventeen"}[gap]
    parts = split(gap.join([unit] * 1500))
    assert len(parts) > 1
    assert [piece for part in parts for piece in part.rich.split(gap)] == [unit] * 1500


def test_code_that_fits_a_message_is_not_cut():
    code = "```\n" + "line\n" * 300 + "```"
    assert [part.rich for part in discord("word " * 200 + "\n" + code)][1:] == [code]


def test_a_long_fence_header_is_not_repeated_and_a_fence_with_text_closes_nothing():
    lines = [f"line {n}" for n in range(600)]
    lines[300] = "``` not a closer"
    first, *parts = discord("\n".join([f"```python {'h' * 1990}", *lines, "```"]))
    assert first.rich == "h" * 1990
    bodies = [part.rich.removeprefix("```python\n").removesuffix("\n```") for part in parts]
    assert all(len(part.rich) <= 2000 and part.rich.count("```") == 2 for part in parts)
    assert "\n".join(bodies).replace(ZWSP, "").split("\n") == lines


def test_a_style_is_reopened_in_each_part():
    parts = discord(f"**{'word ' * 1000}end**")
    assert all(part.rich.startswith("**w") and part.rich.endswith("d**") for part in parts)


def test_a_bare_url_ends_where_the_sentence_goes_on():
    sent = rich(discord, "https://x.org에서 (https://x.org/a). **https://x.org/b**을")
    assert sent == "<https://x.org>에서 (<https://x.org/a>). **<https://x.org/b>**을"


def test_a_url_is_not_cut():
    url = "https://x.org/" + "a_" * 400 + "z"
    assert [part.rich for part in discord("中" * 1500 + " " + url)] == ["中" * 1500, f"<{url}>"]


def test_a_part_that_starts_inside_a_list_is_not_indented():
    parts = slack("1. a\n   1. b\n" + "      - some item\n" * 1000)
    assert parts[1].rich.startswith("- some item\n- some item")


@everywhere
@pytest.mark.parametrize("filler", ["z", "z__", "z&&&&", "z@here"])
@pytest.mark.parametrize("length", [1_000, 1_480, 20_000])
def test_a_link_of_any_length_is_kept(split, filler, length):
    path = filler * (length // len(filler)) + "z"
    parts = split(f"> {'123456789. ' * 7}***~~[a](https://x.org/{path})~~*** https://x.org/{path}")
    assert sum(part.rich.count("z") for part in parts) >= 2 * path.count("z")
    assert all(utf16_length(part.plain) <= LIMITS[split] for part in parts)
