from tests.agents.rig import rig  # noqa: F401
from tests.agents.site import site  # noqa: F401
