"""Turns, and what they ask, use and are started by."""
