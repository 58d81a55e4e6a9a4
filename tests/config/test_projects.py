"""`[projects]`, `[authors]` and a binding's `projects`."""

import tomllib
from pathlib import Path

import pytest

from laneway.config.load import parse_config
from laneway.config.problems import ConfigError
from laneway.values import secrets_in


def parse(text):
    document = tomllib.loads(f'agents.coder.preset = "demo"\n{text}')
    return parse_config(document, Path("/config/laneway.toml"))


def test_a_project_becomes_a_value_that_shows_no_token():
    config = parse('projects.app = { path = "app", token = "t0ken-t0ken", copy = ".env" }')
    project = config.projects["app"].named("app")
    assert (project.path, project.copy) == (Path("/config/app"), (".env",))
    assert project.token == "t0ken-t0ken"
    assert project.token not in repr(project)
    assert [*secrets_in(config)] == [project.token]


@pytest.mark.parametrize(
    "url",
    ["https://example.com/a", "git@example.com:a/b.git", "ssh://git@example.com/a", "/srv/a.git"],
)
def test_a_url_is_what_git_takes(url):
    assert parse(f'projects.app.url = "{url}"').projects["app"].url == url


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('projects.app.base = "main"', "names no repository"),
        ('projects.app = { url = "/a", path = "a" }', "both a url and a path"),
        ('projects.app.url = "example.com/acme/app"', "what `git clone` takes"),
        ('projects.app.url = "ext::sh"', "what `git clone` takes"),
        ('projects.app.url = "https://a:secret@example.com/a"', "holds a login"),
        ('projects.app = { url = "/a", base = "--all" }', "name of a branch"),
        ('projects.app = { url = "/a", copy = ".env" }', "Use `path`"),
        ('projects.app = { path = "a", copy = "../.env" }', "inside `path`"),
        ('projects.app.url = "/a"\nbindings = [{ projects = "ap" }]', 'Did you mean "app"'),
        ('authors.bo = "Bo <bo@example.com>"', "nobody in [people]"),
        ('people.bo = "telegram:1"\nauthors.bo = "Bo"', "a name and an address"),
    ],
)
def test_a_fault_names_its_fix(text, fault):
    with pytest.raises(ConfigError) as refused:
        parse(text)
    assert fault in str(refused.value)
    assert "secret" not in str(refused.value)
