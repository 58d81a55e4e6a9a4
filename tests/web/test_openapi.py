"""To renew docs/openapi.json: `python -m tests.web.test_openapi`."""

import asyncio
import json
import re
from pathlib import Path

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode, checks

from laneway.web.api import build_api

DOCS = Path(__file__).resolve().parents[2] / "docs"
SCHEMA = build_api().openapi()


def test_the_published_file_is_current():
    assert json.loads((DOCS / "openapi.json").read_text()) == SCHEMA, __doc__


def test_the_manual_names_every_route():
    routes = {f"{verb.upper()} {path}" for path, verbs in SCHEMA["paths"].items() for verb in verbs}
    manual = (DOCS / "api.md").read_text()
    assert set(re.findall(r"^\| `((?:GET|POST|DELETE) [^`?]+)", manual, re.MULTILINE)) == routes


async def test_generated_requests_get_documented_answers_and_never_a_server_error(rig, api):
    await rig.start()
    await rig.ask("hello")
    schema = schemathesis.openapi.from_dict(SCHEMA).exclude(path_regex="/events$")
    schema.config.generation.update(with_security_parameters=False)
    headers = {"Authorization": f"Bearer {api.token}"}
    wanted = [checks.not_a_server_error, checks.status_code_conformance]
    wanted.append(checks.response_schema_conformance)

    def exercise(operation, mode):
        @settings(
            max_examples=8,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def check(case):
            response = case.call(rig.url, headers=headers)
            assert response.status_code != 401
            case.validate_response(response, checks=wanted)

        check()

    for found in schema.get_all_operations():
        operation = found.ok()
        takes_input = list(operation.iter_parameters()) or operation.body
        for mode in GenerationMode if takes_input else [GenerationMode.POSITIVE]:
            await asyncio.to_thread(exercise, operation, mode)


if __name__ == "__main__":
    (DOCS / "openapi.json").write_text(json.dumps(SCHEMA, indent=1) + "\n")
