"""Each lane's token for the tool server. A caller is who its token says, not who it claims."""

import secrets

from laneway.domain.keys import LaneKey
from laneway.domain.work import ToolServer

SERVER_NAME = "laneway"


class Tokens:
    """They live as long as this process: an agent is given its token anew on every resume."""

    def __init__(self, url: str | None) -> None:
        self._url = url
        self._servers: dict[LaneKey, ToolServer] = {}
        self._lanes: dict[str, LaneKey] = {}

    def server_for(self, lane: LaneKey) -> ToolServer | None:
        if self._url and lane not in self._servers:
            self._servers[lane] = ToolServer(SERVER_NAME, self._url, secrets.token_urlsafe(24))
            self._lanes[self._servers[lane].token] = lane
        return self._servers.get(lane)

    def lane_of(self, token: str) -> LaneKey | None:
        return self._lanes.get(token)

    def revoke(self, lane: LaneKey) -> None:
        if server := self._servers.pop(lane, None):
            del self._lanes[server.token]
