"""`softsensor demo`"""

import signal

import click


@click.command()
@click.option("--once", is_flag=True, help="Run the batch at full speed, print its score and exit.")
@click.option("--seconds", default=50, show_default=True, type=click.IntRange(1, 86400), help="The batch's length.")
def demo(once: bool, seconds: int) -> None:
    """Simulate a fermenter, train on its history, and stream a new batch through a broker and the daemon."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        from softsensor.demo import demonstrate

        demonstrate(0 if once else seconds)
    except KeyboardInterrupt:
        click.echo("\nStopped.")
