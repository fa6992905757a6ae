"""Turns data and lab files into each sensor's history."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from softsensor.errors import DataError
from softsensor.events import DEFAULT_ASSET, LabResult, Readings, Recording
from softsensor.settings.root import Settings
from softsensor.times import NEVER, format_duration


def read_recordings(
    settings: Settings,
    data: Sequence[Any],
    lab: Sequence[Any] = (),
    channels: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Recording]:
    """`data` and `lab` hold files, folders or frames. `channels` fixes the columns of a trained sensor."""
    rows = _read(data)
    results = _read([*data, *lab]) if lab else rows
    recordings = {}
    for name, sensor in settings.sensors.items():
        found = [channel for group in sensor.layout(rows.columns).values() for channel in group]
        names = list((channels or {}).get(name, found))
        columns = [(c in sensor.inputs and sensor.inputs[c].column) or c for c in names]
        if missing := [column for column in columns if column not in rows.columns]:
            raise DataError(f"the data has no column {missing[0]!r}")
        batch = pl.col(sensor.batch.field).cast(pl.String) if sensor.batch else pl.lit(None, pl.String)
        time = rows["time"].to_numpy()
        readings = Readings(
            time,
            rows["asset"].to_numpy(),
            rows.select(pl.col(c).cast(pl.Float64).alias(str(i)) for i, c in enumerate(columns)).to_numpy(order="c"),
            rows.with_columns(_batch=batch.fill_null("") if sensor.batch else batch)["_batch"].to_numpy(),
            np.full(len(time), NEVER),
            time,
            np.ones(len(time), bool),
        )
        target = sensor.lab.field or name
        drawn = []
        if target in results.columns:
            reported = pl.col("reported").fill_null(pl.col("time") + sensor.lab.delay)
            known = (
                results.drop_nulls(target).with_columns(reported, _batch=batch).sort("reported", maintain_order=True)
            )
            drawn = [
                LabResult(asset, at, float(value), reported, batch=label)
                for asset, at, value, reported, label in known["asset", "time", target, "reported", "_batch"].rows()
            ]
        note = f"lab results with no `reported` count as known after {format_duration(sensor.lab.delay)}"
        recordings[name] = Recording(names, readings, drawn, [note])
    return recordings


def _read(sources: Sequence[Any]) -> pl.DataFrame:
    frames = []
    for source in sources:
        if isinstance(source, str | Path):
            paths = sorted(Path(source).rglob("*.csv")) if Path(source).is_dir() else [Path(source)]
            frames += [pl.read_csv(path, infer_schema_length=None, try_parse_dates=True) for path in paths]
        else:
            frames.append(source)
    rows = pl.concat(frames, how="diagonal_relaxed")
    return rows.with_columns(
        time=pl.col("time").dt.epoch("ms"),
        reported=pl.col("reported").dt.epoch("ms") if "reported" in rows.columns else pl.lit(None, pl.Int64),
        asset=pl.col("asset").cast(pl.String) if "asset" in rows.columns else pl.lit(DEFAULT_ASSET),
    ).sort("time", maintain_order=True)
