"""`softsensor publish`."""

import asyncio
import math
from pathlib import Path

import click

from softsensor import publishing
from softsensor.formats.routes import check_topics
from softsensor.formats.tables import read_recordings
from softsensor.settings.loading import load_settings


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("data", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--lab", multiple=True, type=click.Path(path_type=Path), help="Lab results. May be repeated.")
@click.option("--speed", default=60.0, show_default=True, help="Times real time; 0 is as fast as the broker takes it.")
def publish(config: Path, data: tuple[Path, ...], lab: tuple[Path, ...], speed: float) -> None:
    """Play recorded data to the broker, as the plant would."""
    if not 0 <= speed < math.inf:
        raise click.BadParameter("give a positive number, or 0 for full speed", param_hint="--speed")
    settings = load_settings(config)
    check_topics(settings)
    recordings = read_recordings(settings, data, lab)
    for note in dict.fromkeys(note for recording in recordings.values() for note in recording.notes):
        click.echo(note, err=True)
    count = asyncio.run(publishing.publish(settings, recordings, speed))
    click.echo(f"Published {count:,} messages to {settings.mqtt.url}")
