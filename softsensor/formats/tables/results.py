"""Collects a sensor's lab results, and gives each its asset and the time at which it became known."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from softsensor.errors import DataError
from softsensor.events import DEFAULT_ASSET, LabResult, Readings
from softsensor.formats.tables.layouts import Table
from softsensor.formats.tables.merging import batch_column
from softsensor.formats.tables.numbers import positions
from softsensor.formats.tables.sheets import counted
from softsensor.settings.files import Files
from softsensor.settings.sensor import Sensor
from softsensor.times import NEVER, format_duration
from softsensor.wording import listed

HELD = 0.8  # the share of rows that repeat the one before


def lab_results(
    found: Sequence[tuple[Table, str]], sensor: Sensor, readings: Readings, files: Files
) -> tuple[list[LabResult], list[str]]:
    """`found` holds tables with their target column. Returns the results in the order of reporting, and notes."""
    if not found:
        return [], []
    owners: dict[str | None, set[str]] = {}
    changes = np.ones(len(readings), bool)
    changes[1:] = (readings.asset[1:] != readings.asset[:-1]) | (readings.batch[1:] != readings.batch[:-1])
    for asset, batch in set(zip(readings.asset[changes], readings.batch[changes], strict=True)):
        owners.setdefault(batch, set()).add(asset)
    results = pl.concat([_results(table, column, sensor, owners, files) for table, column in found])

    notes = []
    if assumed := results["reported"].null_count():
        notes.append(
            f"lab delay: {format_duration(sensor.lab.delay)} (`lab.delay`), "
            f"for {counted(assumed, 'result')} with no `{files.reported}` time"
        )
    results = results.with_columns(pl.col("reported").fill_null(pl.col("drawn") + sensor.lab.delay))
    results = results.sort("reported", "drawn", maintain_order=True)
    distinct = results.unique(["asset", "drawn", "value"], keep="first", maintain_order=True)
    if len(distinct) < len(results):
        notes.append(f"dropped {counted(len(results) - len(distinct), 'duplicate lab result')}")
    outside = (~distinct["drawn"].is_between(readings.time[0], readings.time[-1])).sum()
    if 2 * outside > len(distinct):
        notes.append(f"{outside:,} of {len(distinct):,} lab results were drawn before or after all the data")
    rows = distinct.select("asset", "drawn", "value", "reported", "batch").iter_rows()
    return [
        LabResult(asset, drawn, value, reported, batch=batch) for asset, drawn, value, reported, batch in rows
    ], notes


def _results(
    table: Table, column: str, sensor: Sensor, owners: dict[str | None, set[str]], files: Files
) -> pl.DataFrame:
    sheet = table.sheet
    classes = getattr(sensor.model, "classes", None)
    values = positions(sheet, column, classes) if classes else table.values(column)
    field = batch_column(sensor.batch)
    results = pl.DataFrame(
        {
            "row": sheet.rows,
            "asset": table.labels(files.asset, "asset").replace("", None),
            "batch": table.labels(field, "batch").replace("", None),
            "drawn": table.time,
            "value": values,
            "reported": table.times(files.reported),
        }
    ).filter(np.isfinite(values))
    if not len(results) and np.isinf(values).any():
        sheet.note(f"column {column!r} holds no number; for words such as pass and fail, use a model with `classes`")

    early = results["reported"] < results["drawn"]
    if (wrong := early & (results["reported"] != NEVER)).any():
        count, row = counted(int(wrong.sum()), "result"), results["row"].filter(wrong)[0]
        sheet.note(f"{count} reported before the draw, from row {row}; `lab.delay` was used instead")
    results = results.with_columns(results["reported"].set(early, None))

    if not table.is_lab and not classes:
        results = results.sort("drawn", maintain_order=True)
        repeats = results.select((pl.col("value").diff() == 0).over("asset", "batch")).to_series().fill_null(False)
        if files.held:
            results = results.filter(~repeats)
        elif repeats.sum() > max(HELD * len(results), 10):
            sheet.note(f"column {column!r} mostly repeats itself; if it holds each result, set `files.held` to true")

    results = results.with_columns(asset=_assets(table, results, owners, files))
    known = results["batch"].is_in([batch for batch in owners if batch]).fill_null(True)
    if not (field and sheet.find(field)):
        # A lab file's own name, or that of the folder above the batches, is no batch.
        return results.with_columns(results["batch"].set(~known, None))
    if not known.all():
        sheet.note(f"the data has no batch {listed(results['batch'].filter(~known).unique(maintain_order=True))}")
    return results


def _assets(table: Table, results: pl.DataFrame, owners: dict[str | None, set[str]], files: Files) -> pl.Series:
    """A result that names no asset belongs to its batch's, or to the only one."""
    assets = sorted(set().union(*owners.values())) or [DEFAULT_ASSET]
    given = results["asset"]
    if files.parallel:
        given = results["batch"].fill_null(given)
    if assets == [DEFAULT_ASSET] and given.drop_nulls().n_unique() == 1:
        given = given.clear(len(given))
    by_batch = {batch: min(names) for batch, names in owners.items() if batch and len(names) == 1}
    given = given.fill_null(results["batch"].replace_strict(by_batch, default=None, return_dtype=pl.String))
    if len(assets) == 1:
        given = given.fill_null(assets[0])
    if given.null_count():
        raise DataError(
            f"{table.sheet.name}: row {results['row'].filter(given.is_null())[0]} does not say which of "
            f"{listed(assets)} it belongs to; fill in a column {files.asset!r}, or the batch"
        )
    if len(strange := given.filter(~given.is_in(assets))):
        count, names = counted(len(strange), "result"), listed(strange.unique(maintain_order=True))
        table.sheet.note(f"{count} for {names} cannot be used, as the data is of {listed(assets)}")
    return given
