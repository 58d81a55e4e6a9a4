"""OpenClaw's agents. Those that it runs over ACP carry over; its built-in one has a stand-in."""

import os
from typing import Any, get_args

from laneway.config.openclaw.limits import work_stoppers
from laneway.config.openclaw.names import free_name
from laneway.config.openclaw.secrets import Secrets
from laneway.config.openclaw.source import Node, Source, first
from laneway.config.schema import Preset
from laneway.config.writing import literal


class Agents:
    def __init__(self, source: Source, secrets: Secrets, fallback: str) -> None:
        """`fallback` is the preset for an agent that laneway can't run as it is."""
        self.tables: dict[str, dict[str, Any]] = {}
        self.default: str | None = None
        """The agent for what no binding matches. With several, OpenClaw may have none."""
        self._source, self._secrets, self._fallback = source, secrets, fallback
        self._names: dict[str, str] = {}

        section = source.root["agents"]
        listed = [(node["id"].text(), node) for node in section["list"].items()]
        declared = [*section["entries"].entries(), *listed]
        section["ownership"].use()
        marked = [entry for entry in declared if entry[1]["default"].flag(False)]
        for id_, node in [*marked, *declared]:
            if id_.lower() not in self._names:
                self._add(id_, node)
        self._implicit = not declared
        if marked or len(declared) == 1:
            self.default = next(iter(self.tables))
        elif self._implicit and (source.root["bindings"] or source.root["channels"]):
            self.default = self._add("main", section["entries"]["main"])

    def named(self, id_: Node, cwd: Node | None = None) -> str | None:
        """The agent that a binding or a topic names. Another `cwd` makes another agent."""
        name = self._names.get(id_.text().lower())
        if name is None and self._implicit and id_.text():
            name = self._add(id_.text(), self._source.root["agents"]["entries"][id_.text()])
        if name is None:
            id_.note("names no agent of this file, so nobody is let in there")
            return None
        if not cwd:
            return name
        table = self.tables[name] | {"cwd": self._folder(cwd)}
        if table != self.tables[name]:
            self.tables[name := free_name(name, self.tables)] = table
        return name

    def finished(self) -> dict[str, dict[str, Any]]:
        """In OpenClaw no agent reaches another by default, and here each would."""
        alone = len(self.tables) < 2
        return {name: t if alone else t | {"send_to": []} for name, t in self.tables.items()}

    def _add(self, id_: str, node: Node) -> str:
        root, acp = self._source.root, node["runtime"]["acp"]
        table = self._program(id_, node)
        defaults = root["agents"]["defaults"]
        if cwd := first(acp["cwd"], node["cwd"], node["workspace"], defaults["workspace"]):
            table["cwd"] = self._folder(cwd)
        if description := node["name"].text():
            table["description"] = literal(description)
        name = self._names[id_.lower()] = free_name(id_, self.tables)
        over_acp = node["runtime"]["type"].text() == "acp" or bool(acp)
        for setting in work_stoppers(root, node, over_acp=over_acp):
            table["permissions"] = "deny"
            setting.note(f'limits commands or files, so agent {name} gets permissions = "deny"')
        self.tables[name] = table
        return name

    def _program(self, id_: str, node: Node) -> dict[str, Any]:
        runtime, root = node["runtime"], self._source.root
        harness = ""
        if runtime["type"].text() == "acp" or runtime["acp"] or not node:
            harness = runtime["acp"]["agent"].text() or root["acp"]["defaultAgent"].text() or id_
        table: dict[str, Any] = {"preset": harness} if harness in get_args(Preset) else {}
        custom = root["plugins"]["entries"]["acpx"]["config"]["agents"][harness]
        if custom["command"]:
            # Without arguments it is a whole command line, which the config splits.
            words = [self._secrets.word(w) for w in (custom["command"], *custom["args"].items())]
            table["command"] = words if len(words) > 1 else words[0]
        if not table:
            what = f"the ACP agent {harness}" if harness and node else "OpenClaw's built-in agent"
            fix = f'preset = "{self._fallback}" takes its place. Change its preset or command'
            node.remark(f"laneway can't run {what}, so {fix}")
        return table or {"preset": self._fallback}

    def _folder(self, node: Node) -> str:
        text = node.text()
        folder = self._source.path.absolute().parent
        return literal(text if text.startswith("~") else os.path.normpath(folder / text))
