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
        ("pytest -xvs --tb=short -n4", "`pytest`"),
        ("git log -5 --oneline -- src", "`git log`"),
        ("go test -race -count=1 ./...", "`go test`"),
        ("echo 'select 1' | psql", "`echo`, exactly `echo 'select 1' | psql`"),
        ("ls; echo a |\n tee b", "`ls`, `echo`, exactly `echo a | tee b`"),
        ("cd a\nrm -r b", "exactly `cd a`, exactly `cd a ; rm -r b`"),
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


@pytest.mark.parametrize(
    ("granted", "later"),
    [
        (["echo 'select 1' | psql"], "echo 'drop table users' | psql"),
        (["cat fix.diff | git apply"], "cat other.diff | git apply"),
        (["cd .. && ls", "rm -rf build"], "cd .. && rm -rf build"),
        (["'cd' ..", "rm -rf build"], "'cd' ..; ls; rm -rf build"),
        (["pytest"], "pytest -qo addopts=--basetemp=src"),
        (["pytest"], "pytest -d --tx popen//python=./other"),
        (["pytest"], "pytest --junitxml=src/app.py"),
        (["mypy"], "mypy --python-executable ./other ."),
        (["mypy"], "mypy @options"),
        (["jest"], """jest --config '{"globalSetup": "./other"}'"""),
        (["npm test"], "npm test --prefix ../other"),
        (["eslint"], "eslint -o src/app.js"),
        (["ruff check"], "ruff check --output-file src/app.py"),
        (["go build"], "go build -o main.go"),
        (["cargo test"], "cargo test -vZunstable-options"),
        (["git add a"], "git add -f .env"),
        (["git commit -m a"], "git commit -nm a"),
    ],
)
def test_grants_dont_stretch_to_what_does_something_else(granted, later):
    standing = {scope for line in granted for scope in scopes.of_command(line)}
    assert standing
    assert not standing.issuperset(scopes.of_command(later))


def test_a_label_fits_every_platforms_button():
    line = "make " + "a" * 100
    question = Question.permission(line, "execute", line, "sh", scopes.of_command(line))
    assert question.options[1].label == "Always allow what is named above"
