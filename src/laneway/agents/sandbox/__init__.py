"""Hiding the gateway's secrets and other sessions' files from an agent, with bubblewrap."""
