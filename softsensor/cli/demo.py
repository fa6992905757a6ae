"""`softsensor demo`"""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

SHOW_CURSOR = b"\x1b[?25h"  # a progress bar hides it


@click.command()
@click.option("--once", is_flag=True, help="Run the batch at full speed, print its score and exit.")
@click.option("--seconds", default=50, show_default=True, type=click.IntRange(1, 86400), help="The batch's length.")
def demo(once: bool, seconds: int) -> None:
    """Simulate a fermenter, train on its history, and stream a new batch through a broker and the daemon."""
    with TemporaryDirectory(prefix="softsensor-demo-") as folder:
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, lambda *_: _stop(folder))
        from softsensor.demo import demonstrate  # it takes seconds, and Ctrl-C may come meanwhile

        demonstrate(Path(folder), 0 if once else seconds)


def _stop(folder: str) -> None:
    """The compiler can swallow a KeyboardInterrupt. All runs in this process and nothing is worth keeping, so leave."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        os.write(2, SHOW_CURSOR if os.isatty(2) else b"")
        os.write(1, b"\nStopped.\n")
    os._exit(0)
