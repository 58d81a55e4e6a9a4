"""From a post to the arguments of a Slack call. Nothing here does I/O."""

from laneway.domain.conversation import Address
from laneway.domain.posts import Button, Post
from laneway.platforms.payloads import Json
from laneway.platforms.slack.mrkdwn import unescape

_LABEL_LIMIT = 75
_TEXT_LIMIT = 4000
"""Slack cuts a longer `text` into several messages, of which we would know only one."""


def new_message(post: Post) -> Json:
    is_long = post.plain and len(post.part.plain.encode()) > _TEXT_LIMIT
    if post.buttons or post.mention or is_long:
        content = _blocks(post)
    elif post.plain:
        content = {"text": post.part.plain, "mrkdwn": False}
    else:
        content = {"markdown_text": post.part.rich}
    # An unfurl makes Slack fetch any URL that an agent was talked into writing.
    quiet = {"unfurl_links": False, "unfurl_media": False}
    return {**_destination(post.address), **content, **quiet, "metadata": metadata(post)}


def update(ts: str, post: Post) -> Json:
    # Always blocks: an update that names none can leave the old ones, buttons included.
    return {"channel": post.address.chat, "ts": ts, "parse": "none", **_blocks(post)}


def ephemeral(address: Address, user: str, plain: str) -> Json:
    return {**_destination(address), "user": user, "text": plain}


def metadata(post: Post) -> Json:
    """The mark by which a post is found again when the outcome of sending it is unknown."""
    return {"event_type": "laneway_post", "event_payload": {"key": post.key}}


def _destination(address: Address) -> Json:
    return {"channel": address.chat} | ({"thread_ts": address.thread} if address.thread else {})


def _blocks(post: Post) -> Json:
    blocks: list[Json]
    if post.plain:
        blocks = [_rich_text({"type": "text", "text": unescape(post.part.plain)})]
    else:
        blocks = [{"type": "markdown", "text": post.part.rich}]
    text = _notification(post.part.plain)
    if post.mention:
        blocks.insert(0, _rich_text({"type": "user", "user_id": post.mention.id}))
        text = f"<@{post.mention.id}> {text}"
    if post.buttons:
        buttons = [_button(number, button) for number, button in enumerate(post.buttons)]
        blocks.append({"type": "actions", "elements": buttons})
    return {"blocks": blocks, "text": text}


def _rich_text(element: Json) -> Json:
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": [element]}]}


def _button(number: int, button: Button) -> Json:
    label = {"type": "plain_text", "text": button.label[:_LABEL_LIMIT]}
    return {"type": "button", "action_id": f"button-{number}", "text": label, "value": button.data}


def _notification(plain: str) -> str:
    """The start of the text, with no escape cut in two."""
    start = plain[:300]
    return start[: start.rfind("&")] if start.rfind("&") > start.rfind(";") else start
