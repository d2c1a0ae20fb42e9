import pytest
from hypothesis import HealthCheck, settings

# Seeded and untimed, so that a run's outcome depends on the code alone.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run many more seeds and the slow suites")


@pytest.fixture(scope="session")
def long(request):
    return request.config.getoption("--long")
