from tests.runtime.conftest import rig  # noqa: F401
