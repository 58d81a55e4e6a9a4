"""The operator's regular expressions, which meet text that anyone may have written."""

SECONDS_TO_MATCH = 0.1
_SEARCHED_CHARS = 20_000


class Pattern:
    """`re` can't be interrupted, and a pattern as plain as `.*a.*b` can keep it for minutes."""

    def __init__(self, text: str) -> None:
        """Raises a `ValueError` that says what is wrong with the text."""
        import regex  # type: ignore[import-untyped]  # Rarely needed, and slow to import.

        self.text = text
        try:
            self._compiled = regex.compile(text)
        except regex.error as error:
            raise ValueError(f"is not a regular expression: {error.msg}") from None

    def is_in(self, text: str) -> bool:
        """Raises a `TimeoutError` if that can't be decided in time."""
        return bool(self._compiled.search(text, 0, _SEARCHED_CHARS, timeout=SECONDS_TO_MATCH))
