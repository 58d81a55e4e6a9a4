"""Adapters that translate between a chat platform and the ports."""

# Each names a folder here, whose descriptor.py tells the rest of laneway about that platform.
NAMES = ("telegram", "slack", "discord", "matrix")
