"""A session's model, mode and effort: what is on offer, what is in force, and how to change it."""

from msgspec import Struct

from laneway.agents.acp.rpc import Json, table, tables, text_of


class Setting(Struct):
    """Agents offer one as a config option, or through an older method of its own."""

    name: str
    """Its category in the protocol, such as `model`."""
    offered: tuple[str, ...] = ()
    current: str | None = None
    """None while it is not known."""
    _option_id: str | None = None

    def learn(self, state: Json) -> None:
        """Take in a result or an update that describes the session."""
        # Each list of options is complete, and a change of model can take one away.
        if self._option_id and state.get("configOptions"):
            self.offered = ()
        for option in tables(state.get("configOptions")):
            if option.get("category", option.get("id")) == self.name:
                groups = tables(option.get("options"))
                entries = [e for group in groups for e in tables(group.get("options")) or [group]]
                self.offered = tuple(text_of(entry.get("value")) for entry in entries)
                self.current = text_of(option.get("currentValue")) or None
                self._option_id = option.get("id")
                return
        if older := table(state, f"{self.name}s"):
            entries = tables(older.get(f"available{self.name.title()}s"))
            self.offered = tuple(text_of(e.get("id") or e.get("modelId")) for e in entries)
            self.current = text_of(older.get(f"current{self.name.title()}Id")) or None

    def change_to(self, value: str) -> tuple[str, Json]:
        """The method to call, and its parameters other than the session."""
        if self._option_id is not None:
            return "session/set_config_option", {"configId": self._option_id, "value": value}
        return f"session/set_{self.name}", {f"{self.name}Id": value}
