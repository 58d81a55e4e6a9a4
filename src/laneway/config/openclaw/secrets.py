"""Tokens go to the secrets file, and the config gets a reference to each."""

import os
import re
from pathlib import Path

from laneway.config.openclaw.source import VARIABLE, Node, Source
from laneway.config.text import read_text
from laneway.config.writing import literal

_A_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Secrets:
    def __init__(self, source: Source) -> None:
        self.values: dict[str, str] = {}
        self._source = source
        self._names = {*source.variables, *re.findall(r"[A-Z_][A-Z0-9_]*", str(source.root.value))}

    def token(self, node: Node, file: Node, *, usual: str | None, owner: str) -> str:
        """`usual` is the variable that OpenClaw falls back to. `owner` names a new one."""
        if isinstance(node.value, dict):
            name = node["id"].value
            if node.use()["source"].value == "env" and _A_NAME.fullmatch(str(name)):
                return self._reference(name, node)
            return self.missing(node, owner, "only a secret from the environment can be read")
        if file:
            path = self._source.path.parent / Path(os.path.expanduser(file.text()))  # noqa: PTH111
            if not os.access(path, os.R_OK):
                return self.missing(file, owner, "that file can't be read")
            return self._keep(owner, read_text(path).strip())
        if not (text := node.text()):
            return (
                self._reference(usual, node) if usual else self.missing(node, owner, "is missing")
            )
        if (whole := VARIABLE.fullmatch(str(node.value).strip())) and not whole[1]:
            return self._reference(whole[2], node)
        if VARIABLE.search(text):
            return self.missing(node, owner, "uses a variable that is not set")
        return self._keep(owner, text)

    def word(self, node: Node) -> str:
        """A command's argument. A variable in it may hold a key, so it stays a variable."""
        node.text()
        written, words, at = str(node.value), [], 0
        for match in VARIABLE.finditer(written):
            known = not match[1] and self._source.variable(match[2])
            if not (known or match[1]):
                node.note(f"the variable {match[2]} is not set, so this is now plain text")
            filled = self._reference(match[2], node) if known else f"$${{{match[2]}}}"
            words += [literal(written[at : match.start()]), filled]
            at = match.end()
        return "".join([*words, literal(written[at:])])

    def _reference(self, name: str, node: Node) -> str:
        if value := self._source.variables.get(name):
            self.values[name] = value
            self._source.used |= {("env", name), ("env", "vars", name)}
        elif not self._source.variable(name):
            node.note(f"{name} is not set. Export it, or add it to the secrets file")
        return f"${{{name}}}"

    def _keep(self, owner: str, value: str) -> str:
        self.values[name := self._new_name(owner)] = value
        return f"${{{name}}}"

    def missing(self, node: Node, owner: str, why: str) -> str:
        node.note(f"{why}. Add the token to the secrets file as {(name := self._new_name(owner))}")
        return f"${{{name}}}"

    def _new_name(self, owner: str) -> str:
        name = re.sub(r"[^A-Z0-9]+", "_", f"LANEWAY_{owner}".upper())
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name
