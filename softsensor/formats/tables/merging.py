"""Merges the rows of several tables by time, and checks that they tell one story for each asset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from softsensor.arrays import Ints, Texts
from softsensor.errors import DataError
from softsensor.events import DEFAULT_ASSET, Readings
from softsensor.formats.tables.layouts import Table
from softsensor.formats.tables.sheets import Unsettled, counted
from softsensor.settings.files import Files
from softsensor.settings.sensor import Batch
from softsensor.times import NEVER, format_time
from softsensor.wording import listed

SILENT = -1  # the code of a row that names no batch or asset
MOST_VALUES = 500_000_000  # rows times channels
INFLUX_COLUMNS = ("result", "table", "_start", "_stop")


@dataclass(frozen=True)
class Part:
    """A table, and the channel that each of its wanted columns fills."""

    table: Table
    columns: dict[int, str]


def batch_column(batch: Batch | None) -> str:
    return (batch.column or batch.field) if batch else ""


def merge(parts: Sequence[Part], channels: Sequence[str], batch: Batch | None, files: Files) -> Readings:
    """One row for each time, asset and batch. Where a channel has two readings there, the first stands."""
    tables = [part.table for part in parts]
    for table in tables:
        _check_one_series(table, batch, files)
    batches = pl.concat([table.labels(batch_column(batch), "batch").alias("") for table in tables])
    assets = _assets(tables, batches, files)
    if not batch:
        batches = batches.clear(len(batches))
    (batch_codes, batch_names), (asset_codes, asset_names) = _coded(batches), _coded(assets)
    time = np.concatenate([table.time for table in tables])

    # A row that names no batch joins the row before it.
    order = np.lexsort((batch_codes == SILENT, asset_codes, time))
    time, asset_codes, batch_codes = time[order], asset_codes[order], batch_codes[order]
    opens = np.ones(len(time), bool)
    opens[1:] = (np.diff(time) != 0) | (np.diff(asset_codes) != 0)
    opens[1:] |= (np.diff(batch_codes) != 0) & (batch_codes[1:] != SILENT)
    slots = np.empty(len(time), np.int64)
    slots[order] = np.cumsum(opens) - 1
    time, asset_codes, batch_codes = time[opens], asset_codes[opens], batch_codes[opens]
    _check_batches(tables[0], time, asset_codes, batch_codes, batch_names)

    if len(time) * len(channels) > MOST_VALUES:
        raise DataError(
            f"{len(time):,} different times for {len(channels):,} channels make over {MOST_VALUES:,} values; "
            "use a shorter history or fewer inputs, or export all signals on one clock"
        )
    values = np.full((len(channels), len(time)), np.nan)
    starts = np.full(len(time), NEVER)
    for part, rows in zip(parts, np.split(slots, np.cumsum([len(t.time) for t in tables])[:-1]), strict=True):
        conflicts = np.zeros(len(rows), bool)
        for channel, column in part.columns.items():
            given, row = part.table.values(column), values[channel]
            said = ~np.isnan(given)
            fresh = said & np.isnan(row[rows])
            row[rows[fresh][::-1]] = given[fresh][::-1]  # backwards, so that the first is written last
            conflicts |= said & (row[rows] != given)
        if conflicts.any():
            part.table.sheet.note(
                f"an earlier time comes again with other values in {counted(int(conflicts.sum()), 'row')}, "
                f"from row {part.table.sheet.rows[conflicts][0]}; the first value stands"
            )
        if batch and batch.start:
            np.maximum.at(starts, rows, part.table.times(batch.start))
    matrix = np.ascontiguousarray(values.T)
    stamped = np.ones(len(time), bool)
    return Readings(time, asset_names[asset_codes], matrix, batch_names[batch_codes], starts, time, stamped)


def _coded(labels: pl.Series) -> tuple[Ints, Texts]:
    """Codes, and the names that they index. Rows share their names' objects, which saves most of the memory."""
    names = labels.drop_nulls().unique(maintain_order=True)
    codes = labels.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(SILENT)
    return codes.to_numpy(), np.array([*names, None], object)


def _assets(tables: Sequence[Table], batches: pl.Series, files: Files) -> pl.Series:
    assets = pl.concat([table.labels(files.asset, "asset").alias("") for table in tables]).replace("", None)
    if files.parallel:
        assets = batches.replace("", None).fill_null(assets)
    names = assets.drop_nulls().unique(maintain_order=True)
    if len(names) > 1 and assets.null_count():
        known = pl.DataFrame({"asset": assets, "batch": batches.replace("", None)})
        only = pl.when(pl.col("asset").drop_nulls().n_unique() == 1).then(pl.col("asset").drop_nulls().first())
        assets = assets.fill_null(known.select(pl.when(pl.col("batch").is_not_null()).then(only.over("batch")))[:, 0])
        unplaced = assets.is_null() & ~((batches == "").fill_null(False) & files.parallel)
        if unplaced.any():
            index = int(unplaced.arg_true()[0])
            table = tables[int((np.cumsum([len(table.time) for table in tables]) <= index).sum())]
            row = np.concatenate([table.sheet.rows for table in tables])[index]
            raise DataError(
                f"{table.sheet.name}: row {row} does not say which of {listed(names)} it belongs to; "
                f"fill in a column {files.asset!r}, or set `files.path` to take it from the file's name"
            )
    return assets.fill_null(names[0] if len(names) == 1 else DEFAULT_ASSET)


def _check_one_series(table: Table, batch: Batch | None, files: Files) -> None:
    """Rows of several machines, told apart only by a column that we do not know, must not pass for one machine's."""
    sheet = table.sheet
    influx = "_field" in table.whole.columns and not sheet.find(files.asset)
    if not influx and (np.diff(table.time) > 0).all():
        return
    rows = pl.DataFrame({"time": table.time, "asset": table.labels(files.asset, "asset")})
    rows = rows.with_columns(batch=table.labels(batch_column(batch), "batch"))
    distinct = rows.n_unique()
    if not influx and distinct > 0.8 * len(rows):
        return
    for column in sheet.columns:
        if column in INFLUX_COLUMNS or (batch and column == sheet.find(batch_column(batch))):
            continue
        labels = sheet.labels(column)
        count = labels.n_unique()
        if influx and column not in table.signals:
            separates = count > 1
        else:
            few = 1 < count <= min(2 * len(rows) / distinct, len(rows) / 2)
            separates = few and rows.with_columns(label=labels).n_unique() > 0.95 * len(rows)
        if separates:
            raise Unsettled(
                f"{sheet.name} holds several series, told apart by column {column!r} "
                f"({listed(labels.drop_nulls().unique(maintain_order=True), 3)}); set `files.asset` to it if it names "
                "machines, or `files.name` and `files.value` if it names signals",
                asset=column,
            )


def _check_batches(first: Table, time: Ints, assets: Ints, batches: Ints, names: Texts) -> None:
    """A tool may come back after another. Batches that take turns row by row ran side by side."""
    named = np.flatnonzero(np.array([bool(name) for name in names])[batches])
    if 2 * (idle := int((names == "")[batches].sum())) > len(time):
        first.sheet.notes.append(("", f"{idle:,} of {len(time):,} rows have an empty batch, which ends a batch"))
    named = named[np.argsort(assets[named], kind="stable")]
    keys = assets[named] * len(names) + batches[named]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    returns = np.ones(len(starts), bool)
    returns[np.unique(keys[starts], return_index=True)[1]] = False
    if not returns.any():
        return
    run = starts[returns][0]
    row = named[run]
    back = (
        f"batch {names[batches[row]]!r} comes back after {names[batches[named[run - 1]]]!r} at {format_time(time[row])}"
    )
    brief = np.diff(starts, append=len(keys)) <= 3
    if (brief & returns).sum() >= 3:
        raise Unsettled(
            f"batches overlap in time: {back}; if they ran side by side, set `files.parallel` to true, "
            "or `files.asset` to the column that names their vessels",
            parallel=True,
        )
    first.sheet.notes.append(("", f"{back}; each of {counted(int(returns.sum()), 'such return')} starts a new batch"))
