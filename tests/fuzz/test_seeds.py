"""A failure of a property test can be had again, alone or in any worker."""

from importlib import import_module

from hypothesis import given
from hypothesis import strategies as st


def examples():
    drawn = []

    @given(st.integers(), st.text())
    def draw(number, text):
        drawn.append((number, text))

    draw()
    return drawn


def test_the_examples_dont_depend_on_what_has_been_imported(tmp_path, monkeypatch):
    before = examples()
    (tmp_path / "literals.py").write_text(f"NUMBERS = {[*range(1000, 2000)]}\n")
    monkeypatch.syspath_prepend(tmp_path)
    import_module("literals")
    assert examples() == before
