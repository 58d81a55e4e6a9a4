"""`laneway usage`, and a model's key in the secrets file."""

import json


def test_usage_is_listed_by_agent_person_or_day(home):
    assert home.run("usage").stdout == "Nothing was used in the last 30 days.\n"
    home.run("ask", "do: usage 1000 200 0.5 ; say one")
    home.run("ask", "do: usage 30 4 0 ; say two")

    _, row, total = (line.split(maxsplit=3) for line in home.run("usage").stdout.splitlines())
    assert row == ["coder", "1,234", "0", "at least $0.50"]
    assert total[1:] == row[1:]
    (day,) = home.json("usage", "--by", "day", "--days", "1")
    assert day == {"day": day["day"], "tokens": 1234, "cost": 0.5, "cached": 0, "unpriced": 34}
    assert "alice" in home.run("usage", "--by", "person").stdout


def test_a_preset_gets_its_own_key_from_the_secrets_file_and_nothing_else(home):
    home.configure('agents.coder.preset = "gemini"\nagents.coder.sandbox = "none"')
    (home.path / "laneway.env").write_text("GEMINI_API_KEY=short\nOPENAI_API_KEY=another\n")
    env = json.loads(home.run("ask", "do: env").stdout)
    assert (env["GEMINI_API_KEY"], env.get("OPENAI_API_KEY")) == ("short", None)

    home.env["GEMINI_API_KEY"] = "wins"
    assert json.loads(home.run("ask", "do: env").stdout)["GEMINI_API_KEY"] == "wins"
