from hypothesis import HealthCheck, settings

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
