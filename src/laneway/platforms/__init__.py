"""Adapters that translate between a chat platform and the ports."""
