from tests.agents.rig import rig  # noqa: F401
