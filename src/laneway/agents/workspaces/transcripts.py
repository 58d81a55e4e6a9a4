"""Removing an agent's own record of one context, which most agents name after the context's id."""

import os
import shutil
from pathlib import Path

# An agent picks its ids, and a short one could be part of any name.
_SHORTEST_ID = 16


def remove(folder: Path, context_id: str) -> None:
    """An agent may be changing the folder at that moment, so no link is followed."""
    if len(context_id) < _SHORTEST_ID or not folder.is_dir():
        return
    # Gemini names a transcript after the start of the id.
    endings = (f"-{context_id[:8]}.json", f"-{context_id[:8]}.jsonl")
    for _, folders, files, parent in os.fwalk(folder):
        for name in files:
            if context_id in name or name.endswith(endings):
                os.unlink(name, dir_fd=parent)
        for name in [name for name in folders if context_id in name]:
            folders.remove(name)
            shutil.rmtree(name, dir_fd=parent, ignore_errors=True)
