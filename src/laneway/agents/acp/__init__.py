"""A client for the Agent Client Protocol, version 1."""
