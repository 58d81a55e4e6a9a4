"""What a session is given each time that it is opened or resumed. No I/O."""

from collections.abc import Mapping

from laneway.agents.acp.connection import Capabilities
from laneway.agents.acp.rpc import Json
from laneway.agents.presets import Preset
from laneway.agents.spec import AgentSpec, McpServer
from laneway.domain.errors import AgentError
from laneway.domain.work import ToolServer


def parameters(
    can: Capabilities, spec: AgentSpec, preset: Preset, tools: ToolServer | None
) -> Json:
    servers = list(spec.mcp)
    if not can.http_tools and (remote := next((one for one in servers if one.url), None)):
        fix = f"Give `mcp.{remote.name}` a `command`, or remove it."
        raise AgentError(f"Agent {spec.name} takes no MCP server at a URL. {fix}")
    if tools and can.http_tools:
        bearer = {"Authorization": f"Bearer {tools.token}"}
        servers.insert(0, McpServer(tools.name, tools.url, bearer))
    params: Json = {"mcpServers": list(map(_server, servers))}
    if spec.instructions and can.system_prompt:
        content = [{"type": "text", "text": spec.instructions}]
        params["systemPrompt"] = {"mode": "append", "content": content}
    if preset.session_meta:
        params["_meta"] = preset.session_meta
    return params


def _server(server: McpServer) -> Json:
    if server.url:
        headers = _pairs(server.headers)
        return {"type": "http", "name": server.name, "url": server.url, "headers": headers}
    program, *arguments = server.command
    return {"name": server.name, "command": program, "args": arguments, "env": _pairs(server.env)}


def _pairs(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]
