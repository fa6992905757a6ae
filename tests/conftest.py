import os
from contextlib import ExitStack

import pytest

from tests.servers import InfluxDb, MissingProgram, Mosquitto


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """A missing server skips its tests, except in CI, where it fails them."""
    try:
        return (yield)
    except MissingProgram as missing:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(missing))


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture
def serve(tmp_path_factory):
    """Starts a server for the length of the test, as in `serve(Mosquitto, settings="")`."""
    with ExitStack() as running:
        yield lambda kind, **options: running.enter_context(kind(tmp_path_factory.mktemp(kind.__name__), **options))


@pytest.fixture
def mosquitto(serve):
    return serve(Mosquitto)


@pytest.fixture
def influxdb(serve):
    return serve(InfluxDb)
