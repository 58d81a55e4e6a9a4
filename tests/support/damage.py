"""Damage to a SQLite file, as a failing disk leaves it."""

import subprocess
import sys

_OVERWRITE = """
import sqlite3, sys
link = sqlite3.connect(sys.argv[1], timeout=30, isolation_level=None)
link.execute("PRAGMA wal_checkpoint(TRUNCATE)")
(size,) = link.execute("PRAGMA page_size").fetchone()
(page,) = link.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", sys.argv[2:]).fetchone()
file = open(sys.argv[1], "r+b", buffering=0)
file.seek((page - 1) * size)
file.write(b"\\xff" * size)
# Any write makes other connections drop the pages that they have cached.
link.execute("PRAGMA user_version = 1")
"""


def damage(state_dir, table):
    """In another process, since closing the file here would drop this one's locks on it."""
    subprocess.run([sys.executable, "-c", _OVERWRITE, state_dir / "laneway.db", table], check=True)
