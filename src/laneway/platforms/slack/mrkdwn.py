"""From the text of a Slack message to what its sender typed."""

import re

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<(?:@|!subteam\^|!(?=(?:here|channel|everyone)\b))(\w+)(?:\|[^<>]*)?>")


def unescape(text: str) -> str:
    # Slack escapes these three alone, so `html.unescape` would undo too much.
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def mentions(text: str) -> list[str]:
    """The ids of the people and groups mentioned, and `here`, `channel` or `everyone`."""
    return list(dict.fromkeys(_MENTION.findall(text)))


def without_mention(text: str, user: str) -> str:
    mention = rf"<@{user}(?:\|[^<>]*)?>"
    return re.sub(rf"^{mention}[:,](?=\s)| {mention}(?!\w)|{mention}", "", text)


def readable(text: str) -> str:
    return unescape(_TOKEN.sub(_spell_out, text)).strip()


def _spell_out(token: re.Match[str]) -> str:
    target, label = token.groups("")
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target.startswith("!date^"):
        return label
    if target[0] == "!":
        return "@" + (label.removeprefix("@") or target[1:].removeprefix("subteam^"))
    # Slack links whatever looks like a host or an address, such as setup.py or git@host.com.
    if target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"[{label}]({target})" if label else target
