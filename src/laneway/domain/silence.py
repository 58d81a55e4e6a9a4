"""How an agent says that it has nothing to post."""

import re
import string

NO_REPLY = "NO_REPLY"

# Models put the word in bold, quotes or a block of code, and end it like a sentence.
_DRESS = string.punctuation + string.whitespace + "“”‘’«»…。"  # noqa: RUF001
_FENCED = re.compile(r"```\w*\s+(.*?)\s*```", re.DOTALL)
_LONGEST_DRESSED = 40


def is_no_reply(message: str) -> bool:
    """Whether the word is all of the message, or stands alone on its last line."""
    message = message.strip()
    if "REPLY" not in message[-_LONGEST_DRESSED:].upper():
        return False
    if len(message) <= _LONGEST_DRESSED and (block := _FENCED.fullmatch(message)):
        message = block[1]
    last_line = message.rpartition("\n")[2]
    # After other text, an item of a list or a quotation only mentions the word.
    if last_line != message and last_line.lstrip().startswith(("- ", "* ", "> ", "|")):
        return False
    return len(last_line) <= _LONGEST_DRESSED and _bare(last_line) == NO_REPLY


def may_become_no_reply(beginning: str) -> bool:
    is_short = len(beginning) <= _LONGEST_DRESSED
    return (is_short and NO_REPLY.startswith(_bare(beginning))) or is_no_reply(beginning)


def _bare(text: str) -> str:
    return text.strip(_DRESS).replace("\\_", "_").upper()
