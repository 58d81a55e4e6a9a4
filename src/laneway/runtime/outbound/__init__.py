"""From a stored answer to the platform."""
