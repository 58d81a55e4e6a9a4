"""The word that someone probably meant."""

import json
from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word[:100].casefold(), folded, n=1)
    return f"Did you mean {json.dumps(folded[matches[0]], ensure_ascii=False)}?" if matches else ""
