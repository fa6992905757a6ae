from pathlib import Path

import click

from softsensor import api
from softsensor.cli.shared import config_argument, data_argument, echo_notes, echo_scores, lab_option
from softsensor.models.contract import Classifier


@click.command()
@config_argument
@data_argument
@lab_option
@click.option("--shadow", is_flag=True, help="Keep the live model, and run the new one beside it unpublished.")
def train(config: Path, data: tuple[Path, ...], lab: tuple[Path, ...], shadow: bool) -> None:
    """Fit every sensor on recorded DATA and store the models."""
    for name, training in api.train(config, data, lab, shadow=shadow).items():
        trained, record = training.trained, training.trained.record
        click.echo(
            f"{name}: model {trained.version}, from {record['steps']:,} steps and {record['results']:,} lab results"
        )
        if record["results"]:
            click.echo("  On held-out data, with lab results as late and sparse as they will be live:")
            echo_scores(record["scores"], isinstance(trained.model, Classifier))
        echo_notes(record["notes"])
