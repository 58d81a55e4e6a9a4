"""What was said: sessions, lanes, their history, and searching it."""
