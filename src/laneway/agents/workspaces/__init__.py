"""The folders and git clones in which lanes work.

The operator's repository (`source`) is copied to a `mirror`, without any lane's work. Each lane's
`clone` borrows the mirror's objects. `exporting` brings the lane's commits back to the operator.
"""

from laneway.agents.workspaces.folders import Folders, View

__all__ = ["Folders", "View"]
