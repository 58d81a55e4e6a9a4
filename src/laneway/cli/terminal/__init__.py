"""The three ways to talk from a terminal: one message, piped lines, or a live prompt."""
