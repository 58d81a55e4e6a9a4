"""Closing an agent in, so that it sees only the files and hosts that it is given."""
