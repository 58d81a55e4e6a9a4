from laneway.cli.doctor import show
from laneway.domain.findings import Finding


def test_a_command_in_a_fix_is_never_wrapped(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "60")
    command = f"`echo {'word ' * 20}| tee file`"
    show(Finding("problem", "it is broken", f"Mend it with {command} and try again."))
    assert command in [line.strip() for line in capsys.readouterr().out.splitlines()]
