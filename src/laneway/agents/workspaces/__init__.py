"""The folders and git clones in which lanes work.

A project's `codebase` is the operator's repository (`source`), its `remote`, or both. They are
copied to a `mirror`, without any lane's work. Each lane's `clone` borrows the mirror's objects, and
takes its files from the `reserve`. `exporting` brings the lane's commits back to the operator.
"""

from laneway.agents.workspaces.folders import Folders
from laneway.agents.workspaces.running import View

__all__ = ["Folders", "View"]
