"""The platforms' recorded payloads and schemas, which lie beside the checkout.

No script can install them, so a test with `needs_outside_data` may skip even in CI.
"""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[3] / "shared" / "fixtures"

needs_outside_data = pytest.mark.skipif(
    not FOLDER.is_dir(), reason="needs the platforms' recordings in ../shared/fixtures"
)
