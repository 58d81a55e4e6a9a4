"""The shape of laneway.toml, and how it is read."""
