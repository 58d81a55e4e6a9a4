from hypothesis import given, seed, settings
from hypothesis import strategies as st

from laneway.domain.masking import Mask
from laneway.domain.text import literal

KEY = "sk-test-api03-Zq_7fT2m_Xc9vB4nL8kJ1hG5dS3aP0oI6uY"
PASSWORD = "tr0ub*dor & 3_horses"
MASK = Mask([KEY, PASSWORD, "short", "postgresql://laneway:pw@localhost/laneway"])


def test_secrets_are_masked_as_they_are_and_as_markdown_escapes_them():
    for secret in (KEY, PASSWORD):
        assert MASK.markdown(f"KEY={secret}, ok") == "KEY=•••, ok"
        assert MASK.markdown(f"a {literal(secret)} b") == "a ••• b"


def test_other_text_is_left_alone():
    text = "short sk-test-api03-other src/some\\_long/path.py postgresql://laneway@elsewhere/db"
    assert MASK.markdown(text) == text


@seed(1)
@settings(max_examples=200)
@given(st.integers(0, len(KEY) - 16), st.integers(16, len(KEY)), st.text("xy/ `", max_size=5))
def test_no_long_piece_of_a_key_is_left(start, length, around):
    assert MASK.markdown(around + KEY[start : start + length] + around) == f"{around}•••{around}"


def test_a_file_keeps_its_length():
    assert MASK.file(b"\0" + KEY.encode() + b"\xff") == b"\0" + b"*" * len(KEY) + b"\xff"
