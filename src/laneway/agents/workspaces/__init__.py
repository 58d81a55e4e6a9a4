"""The folders and git worktrees in which lanes work."""

from laneway.agents.workspaces.folders import Folders, View

__all__ = ["Folders", "View"]
