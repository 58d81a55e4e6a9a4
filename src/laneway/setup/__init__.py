"""Making a first config, and checking its parts: for `init`, `doctor` and the console alike."""
