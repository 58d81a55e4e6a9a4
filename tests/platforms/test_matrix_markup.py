import json
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.platforms.matrix.markup import MAX_BYTES, split

TAGS = {
    *("p", "br", "strong", "em", "del", "code", "pre", "a", "blockquote", "ul", "ol", "li"),
    *("table", "thead", "tbody", "tr", "th", "td", "h1", "h2", "h3", "h4", "h5", "h6"),
}
PIECES = [
    *("\n", "\n\n", " ", "  ", "- ", "1. ", "7. ", "> ", "# ", "**", "*", "`", "```", "|", "|-|"),
    *("word", "🙂", "@room", "@", "room", "<b>", "&amp;", '"', "[a](", "https://x.test/", ")"),
    *('<list-item depth="1" marker="-">', "</list-item>", "</blockquote>", "javascript:x"),
]


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("two\nlines", "two<br>lines"),
        ("## Plan\n\n**a** ~~b~~", "<h2>Plan</h2>\n\n<p><strong>a</strong> <del>b</del></p>"),
        ("<img src=x> `<b>`", "<p>&lt;img src=x&gt; <code>&lt;b&gt;</code></p>"),
        ("[a](https://x.test/?a&b)", '<p><a href="https://x.test/?a&amp;b">a</a></p>'),
        ("```py\n@room\n<\n```", '<pre><code class="language-py">@room\n&lt;</code></pre>'),
        ("> a\n>\n> - b", "<blockquote><p>a</p>\n\n<ul><li>b</li></ul></blockquote>"),
        (
            "3. a\n   - b\n   - c\n\n   more\n4. d",
            '<ol start="3"><li>a<ul><li>b</li><li>c</li></ul><p>more</p></li><li>d</li></ol>',
        ),
        (
            "| a |\n|---|\n| *b* |",
            "<table><thead><tr><th>a</th></tr></thead>"
            "<tbody><tr><td><em>b</em></td></tr></tbody></table>",
        ),
    ],
)
def test_markdown_becomes_html(markdown, html):
    assert [part.rich for part in split(markdown)] == [html]


class Nesting(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = []

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS
        assert (tag == "li") == (self.open[-1:] in (["ul"], ["ol"]))
        for name, value in attributes:
            assert name in ("class", "start") or value.startswith(("https://", "mailto:"))
        self.open += [tag] * (tag != "br")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_well_formed_html_and_no_ping(markdown):
    for part in split(markdown):
        (nesting := Nesting()).feed(part.rich)
        assert nesting.open == []
        assert "@room" not in part.plain


@pytest.mark.parametrize("line", ["- 🙂 @room\n", "1. a\n   - b\n", "| a | b |\n|-|-|\n", '"<'])
def test_every_part_fits_an_event(line):
    parts = split(line * (20_000 // len(line)))
    assert len(parts) > 1
    assert all(len(json.dumps(p.rich) + json.dumps(p.plain)) <= MAX_BYTES for p in parts)
