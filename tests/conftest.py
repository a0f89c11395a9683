import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("FASTCLF_COMPILE", "eager")  # or the routes that a test takes would depend on the cache

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Not in pyproject.toml, which also governs the tests of packages that are installed in .venv."""
    config.addinivalue_line("filterwarnings", "error")
