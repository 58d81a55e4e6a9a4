"""A gateway between team chat and coding agents."""
