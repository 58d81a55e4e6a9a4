"""Benchmarks of the real gateway. `python -m bench --help` lists them."""
