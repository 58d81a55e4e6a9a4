"""What every sandbox of one agent is given, whichever session it serves."""

import json
import os
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from msgspec.structs import asdict

from laneway.agents import documents
from laneway.agents.belongings import File, Folder, operators_home
from laneway.agents.launch import Mount
from laneway.agents.presets import Preset
from laneway.agents.program import CA_VARIABLES, environment_for, settings_of
from laneway.agents.sandbox import toolchains
from laneway.agents.sandbox.files import SandboxError
from laneway.agents.spec import AgentSpec
from laneway.domain.authors import NOBODY
from laneway.domain.hosts import Host

# Version managers look for these in HOME.
_FOR_TOOLS = (
    File(Folder(".rustup", "RUSTUP_HOME"), "."),
    File(Folder(".asdf", "ASDF_DATA_DIR"), "."),
    File(Folder("", ""), ".tool-versions"),
    File(Folder(".config", "XDG_CONFIG_HOME"), "git/ignore"),
)


class Grants:
    """Each answer is worked out afresh, so a new process gets the operator's latest settings."""

    def __init__(self, spec: AgentSpec, preset: Preset, shared: tuple[Path, ...]) -> None:
        """`shared` are the operator's folders that the agent works in."""
        self.spec = spec
        self.preset = preset
        self.shared = shared
        self.env = environment_for(spec, preset)
        """As it would be with no sandbox, so it says where the operator keeps things."""

    def mounts(self) -> list[Mount]:
        """All at their real paths, because settings and scripts refer to each other by those."""
        for key, paths in (("read", self.spec.read), ("write", self.spec.write)):
            if missing := [path for path in paths if not path.exists()]:
                raise SandboxError(f"its `{key}` names {missing[0]}, which doesn't exist")
        variables = (*CA_VARIABLES, *self.preset.settings_variables)
        named = (self.env.get(name, "") for name in variables)
        files = [Path(value) for value in named if value.startswith("/")]
        settings = list(self._settings().values())
        # Skills are often links to a checkout of them.
        linked = [path for folder in settings for path in toolchains.links_in(folder)]
        writable = [*self.shared, *self.spec.write]
        # No link is followed from a place where the agent could have put it.
        words = (word for server in self.spec.mcp for word in server.command)
        programs = toolchains.named_in(
            word for word in words if not any(map(Path(word).is_relative_to, writable))
        )
        needed = [
            path
            for path in (*files, *settings, *linked, *programs, *self.preset.installation)
            if os.path.exists(path) and not any(map(path.is_relative_to, writable))  # noqa: PTH110
        ]
        return [
            *(Mount(path) for path in (*needed, *self.spec.read)),
            *(Mount(path, writable=True) for path in writable),
        ]

    def links(self) -> dict[PurePath, Path]:
        """What is given from the operator's home is at the same place in the agent's."""
        home = operators_home(self.env)
        own = [PurePath(folder.path) for folder in self.preset.belongings.folders]
        links = self._settings()
        for path in sorted({*self.spec.read, *self.spec.write}):
            if home in path.parents:
                name = PurePath(path.relative_to(home))
                holds_another = any(one.is_relative_to(name) for one in (*own, *links))
                if not holds_another and not any(map(name.is_relative_to, links)):
                    links[name] = path
        return links

    def hosts(self) -> set[Host]:
        """Its model's, also where a variable or a setting moves the model, and the config's."""
        listed = {Host.parse(text) for text in (*self.preset.hosts, *self.spec.hosts)}
        listed |= {host for one in self.spec.mcp if (host := documents.host_of(one.url or ""))}
        return listed | documents.model_hosts([self.env, *settings_of(self.preset, self.env)])

    def company_proxies(self) -> dict[str, str]:
        found = {
            scheme: self.env.get(f"{scheme}_proxy") or self.env.get(f"{scheme.upper()}_PROXY")
            for scheme in ("http", "https", "all", "no")
        }
        return {scheme: url for scheme, url in found.items() if url}

    @cached_property
    def git_identity(self) -> dict[str, str]:
        """The operator's `name` and `email`, as far as they have set them."""
        command = ["git", "config", "--get-regexp", r"^user\.(name|email)$"]
        folder = next(iter(self.shared), "/")
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(command, cwd=folder, env=self.env, capture_output=True, timeout=5)
            lines = done.stdout.decode(errors="replace").splitlines()
            entries = (line.removeprefix("user.").partition(" ") for line in lines)
            return {key: value for key, _, value in entries if value}
        return {}

    @property
    def git_config(self) -> str:
        """Only an identity. The rest of the operator's config may hold credentials."""
        identity = asdict(NOBODY) | self.git_identity
        lines = [f"{key} = {json.dumps(one, ensure_ascii=False)}" for key, one in identity.items()]
        return "\n".join(["[include]", "path = /etc/gitconfig", "[user]", *lines, ""])

    def _settings(self) -> dict[PurePath, Path]:
        files = (*_FOR_TOOLS, *self.preset.belongings.settings())
        found = {file.in_home: file.operators(self.env) for file in files}
        return {name: path for name, path in found.items() if os.path.exists(path)}  # noqa: PTH110
