"""A turn from queued to ended. Start at `lifecycle.py`."""
