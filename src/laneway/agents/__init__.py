"""Agent processes, the protocols that they speak, and the folders that they work in."""
