import json
import logging

from laneway.cli.logs import JsonFormatter, LogFormatter
from laneway.config.schema import Config
from tests.cli.harness import finish, read_until


def test_a_log_line_holds_no_token_and_cannot_be_forged():
    config = Config.model_validate(
        {"accounts": {"a": {"platform": "telegram", "token": "1:secret"}}}
    )
    record = logging.makeLogRecord({"msg": "GET /bot1:secret/x\x1b[2J\nERROR forged"})
    assert LogFormatter(config).format(record).endswith("GET /bot***/x\\x1b[2J\n    ERROR forged")


def test_json_logs_have_fields_and_no_message_text(home):
    gateway = home.start("serve", "--log-format", "json", "--verbose")
    log = read_until(gateway.stderr, "serving")
    home.run("ask", "private words")
    gateway.terminate()
    log += finish(gateway).stderr
    [ended] = [record for record in map(json.loads, log.splitlines()) if "outcome" in record]
    assert (ended["level"], ended["turn"], ended["outcome"]) == ("debug", 1, "answered")
    assert "private words" not in log


def test_every_secret_of_the_config_is_masked_in_every_field():
    secrets = ['quoted"secret', "the-servers-own-token", "a-webhooks-secret"]
    config = Config.model_validate(
        {
            "agents": {"a": {"preset": "demo", "env": {"KEY": secrets[0]}}},
            "server": {"token": secrets[1]},
            "webhooks": {"w": {"secret": secrets[2], "to": "local:terminal:main", "prompt": "p"}},
        }
    )
    text = " ".join(secrets)
    error = (OSError, OSError(text), None)
    record = logging.makeLogRecord({"msg": "%(why)s\n", "args": {"why": text}, "exc_info": error})
    line = JsonFormatter(config).format(record)
    assert "\n" not in line
    assert line.count("*** *** ***") == 3
