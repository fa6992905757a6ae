"""Writes a table in the format that its file's name asks for."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    """CSV, unless the suffix is `.parquet` or `.tsv`. An integer column `time` holds milliseconds since 1970."""
    path = Path(path)
    frame = frame.with_columns(cs.float().fill_nan(None))
    frame = frame.with_columns((cs.integer() & cs.by_name("time", require_all=False)).cast(pl.Datetime("ms", "UTC")))
    frame = frame.with_columns(cs.datetime().dt.convert_time_zone("UTC"))
    with path.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            frame.write_parquet(file)
            return
        frame = frame.with_columns(map(_as_text, frame.select(cs.string(include_categorical=True).cast(pl.String))))
        frame.columns = pl.Series(frame.columns).str.replace(FORMULA, "'$0").to_list()
        whole = all((column.dt.nanosecond() == 0).all() for column in frame.select(cs.datetime()))
        frame.write_csv(
            file,
            separator="\t" if path.suffix.lower() == ".tsv" else ",",
            datetime_format="%Y-%m-%dT%H:%M:%SZ" if whole else "%Y-%m-%dT%H:%M:%S%.3fZ",
        )


def _as_text(column: pl.Series) -> pl.Series:
    """A spreadsheet would run text such as `=cmd()`; after an apostrophe it stays text. Empty text is an empty cell."""
    formulas = column.unique().str.contains(FORMULA).any()
    return (column.str.replace(FORMULA, "'$0") if formulas else column).set(column == "", None)
