"""A property test gets the same examples on every run, and never fails for being slow."""

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "laneway",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("laneway")

# Hypothesis also draws the literals of every module of ours that is imported, and has no setting
# against it. A seed would then give other examples after other tests, and in another worker.
assert callable(providers._get_local_constants)
providers._get_local_constants = lambda: providers._local_constants
