"""From a turn's place in the queue to its stored outcome."""
