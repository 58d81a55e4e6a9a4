"""From a platform's message to a stored turn."""
