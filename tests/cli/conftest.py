import pytest
from click.testing import CliRunner

from softsensor.cli import main


@pytest.fixture
def cli():
    """Runs a command, checks its exit status, and gives what it printed."""

    def cli(*words, status=0):
        done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    return cli
