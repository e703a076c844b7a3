from tests.processes.fixtures import own  # noqa: F401
