import pytest

from laneway.domain import scopes
from laneway.domain.questions import Question


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("pytest -x tests/a.py -k 'a or b'", "`pytest`"),
        ("touch x", "`touch`"),
        ("git status --short", "`git status`"),
        ('git commit -m "a; b && c*"', "`git commit`"),
        ("git add src/*.py", "`git add`"),
        ("uv run pytest 2>&1 | tail -5", "`uv run pytest`, `tail`"),
        ("/bin/bash -lc 'ls; pytest -q'", "`ls`, `pytest`"),
        ("ls\nls -l >/dev/null", "`ls`"),
        ("cd src && pytest", "exactly `cd src`, `pytest`"),
        ("git push", "exactly `git push`"),
        ("git push --force", "exactly `git push --force`"),
        ("git push ';' pytest --force", "exactly `git push ';' pytest --force`"),
        ("git -c core.pager=x log", "exactly `git -c core.pager=x log`"),
        ("git diff --output=a", "exactly `git diff --output=a`"),
        ("git commit '--amend'", "exactly `git commit '--amend'`"),
        ("rg --pre x y", "exactly `rg --pre x y`"),
        ("rg y *", "exactly `rg y *`"),
        ("go test --exec x", "exactly `go test --exec x`"),
        ("./pytest", "exactly `./pytest`"),
        ("rm -rf build", "exactly `rm -rf build`"),
    ],
)
def test_each_part_of_a_command_has_a_narrow_scope(line, named):
    assert ", ".join(map(str, scopes.of_command(line))) == named


@pytest.mark.parametrize(
    "line",
    [
        *("", "ls $(make)", "ls `make`", 'ls "$(make)"', "ls <(make)", "ls $A", "ls 'a", "(ls)"),
        *("ls > a", "ls >/dev/null/a", "cat <<E\nE", "ls & make", "ls # '\nmake #'", "ls \\; a"),
        *("A=1 pytest", "sudo ls", "/usr/bin/env ls", "'env' ls", "python3.12 a.py", "l? a"),
        *("ls | xargs rm", "ls; sh a", "bash -c 'sh a'", "bash -c ls a", "uv run a", "find ."),
        *("for a in b; do ls; done", "export PATH=. ; ls", "make '\u202e'", "make " + "a" * 300),
    ],
)
def test_none_is_offered_for_what_is_not_understood_or_runs_other_programs(line):
    assert scopes.of_command(line) == ()


def test_a_label_fits_every_platforms_button():
    line = "make " + "a" * 100
    question = Question.permission(line, "execute", line, "sh", scopes.of_command(line))
    assert question.options[1].label == "Always allow what is named above"
