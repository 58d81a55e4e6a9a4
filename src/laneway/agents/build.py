"""From an agent's config to the object that runs it."""

from laneway.agents.acp.agent import AcpAgent
from laneway.agents.plain import PlainAgent
from laneway.agents.pool import Pool
from laneway.agents.presets import Preset, preset_for
from laneway.agents.spec import AgentSpec
from laneway.agents.workspaces import Folders
from laneway.ports import Agent


def build_agent(spec: AgentSpec, workspaces: Folders, pool: Pool) -> Agent:
    """No process starts until a lane opens."""
    preset = preset_for(spec)
    if spec.protocol == "plain":
        # A known program still needs its keys, but here nobody could answer if it asked.
        plain = Preset(variables=preset.variables, transcripts=preset.transcripts)
        return PlainAgent(spec, plain, workspaces, pool)
    return AcpAgent(spec, preset, workspaces, pool)
