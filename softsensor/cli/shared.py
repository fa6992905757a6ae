"""Arguments and printing that several commands have in common."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click

config_argument = click.argument("config", type=click.Path(path_type=Path))
data_argument = click.argument("data", nargs=-1, required=True, type=click.Path(path_type=Path))
lab_option = click.option(
    "--lab", multiple=True, metavar="FILE", type=click.Path(path_type=Path), help="Lab results; may be repeated."
)
from_option = click.option("--from", "start", metavar="TIME", help="Leave out what is before this ISO 8601 time.")
to_option = click.option("--to", "end", metavar="TIME", help="Leave out this time and what follows.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Do the work on this Dask cluster.")


def figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4g}"


def echo_table(rows: Sequence[Sequence[str]], indent: str = "  ") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo((indent + "  ".join(map(str.ljust, row, widths))).rstrip())


def echo_scores(scores: Mapping[str, Mapping[str, float]], classes: bool) -> None:
    measures = {"hits": "accuracy"} if classes else {"rmse": "RMSE", "mae": "MAE", "r2": "R²"}
    rows = [[name, *(figure(score[measure]) for measure in measures)] for name, score in scores.items()]
    echo_table([["", *measures.values()], *rows])


def echo_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"  - {note}")
