"""What a Matrix event says."""

import pytest

from laneway.platforms.matrix.content import attachments_of, mentions_in, text_of, without_mention


def formatted(body, html):
    return {"msgtype": "m.text", "body": body, "formatted_body": html}


def test_markdown_stays_as_it_was_typed():
    typed = "1. **a** [b](https://x.org)\n1. `c`"
    html = '<ol><li><b>a</b> <a href="https://x.org">b</a></li><li><code>c</code></li></ol>'
    assert text_of(formatted(typed, html)) == typed


def test_html_that_says_more_than_the_body_is_read():
    html = (
        '<mx-reply>old</mx-reply><a href="https://matrix.to/#/@bot:x">Bot</a>: see '
        '<a href="https://x.org/1">this</a><table><tr><th>host</th></tr><tr><td>db&amp;1</td></tr>'
        '</table><ol start="3"><li>a<ul><li>b</li></ul></li></ol><pre><code>x\n  y\n</code></pre>'
    )
    assert without_mention(formatted("New alert", html), "@bot:x", "Bot") == (
        "see [this](https://x.org/1)\n| host |\n| --- |\n| db&1 |\n\n"
        "3. a\n   - b\n\n```\nx\n  y\n```"
    )


@pytest.mark.parametrize(
    "tag", ["<blockquote>", "<ul><li>", "<table><tr><td>", "<b>", "<![x ", "<a href=x></i>"]
)
def test_html_however_deep_or_odd_is_read(tag):
    assert "deep" in text_of(formatted("", tag * 5000 + "deep"))


OLD = "org.matrix.msc1767.text"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ({"body": "a wave", "url": "mxc://x/1"}, "[sticker: a wave]"),
        ({"msgtype": "m.emote", "body": "waves"}, "* waves"),
        (
            {
                "org.matrix.msc3381.poll.start": {
                    "question": {OLD: "When?"},
                    "answers": [{OLD: "a"}],
                }
            },
            "[poll: When?]\n- a",
        ),
        ({"m.poll": {"question": {"m.text": [{"body": "When?"}]}, "answers": []}}, "[poll: When?]"),
    ],
)
def test_other_kinds_are_described(content, text):
    assert (text_of(content), attachments_of(content)) == (text, ())


def test_a_gallery_brings_each_of_its_files():
    items = [{"itemtype": "m.image", "body": name, "url": "mxc://x/1"} for name in "ab"]
    gallery = {"msgtype": "dm.filament.gallery", "body": "both", "itemtypes": items}
    assert [file.name for file in attachments_of(gallery)] == ["a", "b"]


@pytest.mark.parametrize("level", ["<table><tr><td><caption>", "<table><caption><tr><td>"])
def test_nested_tables_say_each_word_once(level):
    assert text_of({"body": "", "formatted_body": level * 6 + "word"}).count("word") == 1


def test_html_that_is_null_is_none():
    assert mentions_in({"body": "hi @bot:x", "formatted_body": None}, "@bot:x") == ["@bot:x"]
