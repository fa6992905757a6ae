"""Turns sheets, wide or with one row per value, into signals on one clock."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from softsensor.arrays import Bools, Floats, Ints
from softsensor.errors import DataError
from softsensor.events import FAULT
from softsensor.formats.tables.clocks import Clock, OrderUnknown
from softsensor.formats.tables.numbers import Numbers
from softsensor.formats.tables.sheets import MOST_COLUMNS, NoTable, Sheet, bare, counted
from softsensor.formats.tables.sources import Notes, Source, expand, open_sheets
from softsensor.settings.files import PLACEHOLDER, Files
from softsensor.times import NEVER
from softsensor.wording import listed

NAME_COLUMNS = (
    *("field", "tag", "tagname", "tagpath", "variable", "varname", "parameter", "signal", "metric", "analyte"),
    *("component", "channel", "series", "sensor", "point", "item", "test", "key", "name", "measurement"),
)
VALUE_COLUMNS = ("value", "varvalue", "val", "result", "reading")
OUR_ESTIMATES = {"sensor", "value", "raw", "bias", "status"}
OPC_GOOD, OPC_UNCERTAIN = 192, 64


@dataclass(frozen=True)
class Table:
    """Timed rows of one sheet or, where it has one row per value, of one of its signals."""

    sheet: Sheet
    time: Ints
    signals: list[str]  # the columns that may hold readings or results
    numbers: Numbers
    clock: Clock
    is_data: bool  # named among the data
    is_lab: bool  # named as a lab file; it may be both
    whole: Sheet  # all the signals of the sheet
    failed: Bools | None = None  # rows whose quality column says so

    def values(self, column: str) -> Floats:
        unit = self.sheet.find("unit", "units", "uom") if self.sheet is not self.whole else None
        if unit and unit not in (column, self.sheet.find(self.clock.files.asset)):
            units = self.sheet.labels(unit).drop_nulls().unique(maintain_order=True)
            if len(units) > 1:
                raise DataError(
                    f"{self.sheet.name}: {column!r} comes in several units ({listed(units)}); export it in one, "
                    f"or set `files.asset` to {unit!r} if these are machines"
                )
        values = self.numbers.read(column, self.sheet)
        return values if self.failed is None else np.where(self.failed, FAULT, values)

    def times(self, name: str | None) -> Ints:
        """Another column of times: NEVER where it is empty or absent."""
        column = self.sheet.find(name) if name else None
        if not column or not self.sheet.sample(column):
            return np.full(len(self.time), NEVER)
        return self.clock.read(self.sheet, [column]).fill_null(NEVER).to_numpy()

    def labels(self, name: str | None, placeholder: str) -> pl.Series:
        """The batch or the asset: from its column, where an empty cell gives "", else from the file's path."""
        if name and (column := self.sheet.find(name)):
            return self.sheet.labels(column).fill_null("")
        label = path_labels(self.clock.files.path, self.sheet.path).get(placeholder)
        return pl.repeat(label, len(self.time), dtype=pl.String, eager=True)


def path_labels(pattern: str | None, path: Path | None) -> dict[str, str]:
    """What `{batch}` and `{asset}` stand for at the end of a path."""
    if not pattern or not path:
        return {}
    parts = re.split(PLACEHOLDER, pattern)
    parts[::2] = [re.escape(text).replace(r"\*", "[^/]*") for text in parts[::2]]
    parts[1::2] = [f"(?P<{name}>[^/]+)" for name in parts[1::2]]
    found = re.search(f"/{''.join(parts)}$", Path(os.path.normpath(path.absolute())).as_posix(), re.IGNORECASE)
    return found.groupdict() if found else {}


def read_tables(
    data: Sequence[Source],
    lab: Sequence[Source],
    clock: Clock,
    notes: Notes,
    wanted: Callable[[Iterable[str]], bool],
    other_times: Sequence[str] = (),
    explore: bool = False,
) -> list[Table]:
    """Sheets without a `wanted` column are passed over or, to `explore`, only those that have no time either."""
    labs = {_identity(source): source for source in expand(lab)}
    sources = {_identity(source): source for source in expand(data)}
    tables: list[Table] = []
    undecided = []
    for identity, source in (sources | labs).items():
        try:
            sheets = open_sheets(source, clock.files, notes)
        except NoTable as error:
            if identity in labs or len(sources) == 1:
                raise
            notes.append(("", f"passed over: {error}"))
            continue
        for sheet in sheets:
            layout = _Layout(
                sheet, clock, (identity in sources, identity in labs), [clock.files.reported, *other_times]
            )
            if layout.naming and not wanted(layout.signals) and wanted([layout.value or ""]):
                layout.naming, layout.signals = [], list(sheet.columns)  # the target itself is called `result`
            needed = wanted(layout.signals)
            if sheet.columns.keys() >= OUR_ESTIMATES:
                sheet.note("passed over, as it holds estimates")
            elif not len(sheet.rows):
                sheet.note("passed over, as it has no rows")
                tables.append(layout.untimed())
            elif not needed and not explore:
                sheet.note("passed over, as it holds no input or target")
                tables.append(layout.untimed())
            else:
                try:
                    tables += layout.tables()
                except OrderUnknown:
                    undecided.append(layout)
                except NoTable as error:
                    if needed or len(sources) == 1:
                        raise
                    notes.append(("", f"passed over: {error}"))
    return tables + [table for layout in undecided for table in layout.tables()]


def _identity(source: Source) -> object:
    return source.resolve() if isinstance(source, Path) else id(source)


class _Layout:
    """Which columns of a sheet give the time, the signals' names and their values."""

    def __init__(self, sheet: Sheet, clock: Clock, roles: tuple[bool, bool], other_times: Sequence[str]) -> None:
        self.sheet, self.clock, self.roles = sheet, clock, roles
        self.other_times = [column for name in other_times if (column := sheet.find(name))]
        self.value = sheet.find(*filter(None, [clock.files.value]), *VALUE_COLUMNS)
        self.naming = _naming_columns(sheet, clock.files) if self.value else []
        self.signals = list(sheet.columns)
        if self.naming:
            self.signals = self._names(sheet).drop_nulls().unique(maintain_order=True).to_list()
            if len(self.signals) > MOST_COLUMNS:
                raise DataError(f"{sheet.name} names over {MOST_COLUMNS:,} signals; check `files.name`")

    def _names(self, sheet: Sheet) -> pl.Series:
        return pl.select(pl.concat_str([sheet.labels(column) for column in self.naming], separator=".")).to_series()

    def untimed(self) -> Table:
        """No rows, but the names, so that a message can suggest them."""
        sheet = self.sheet[np.zeros(0, np.int64)]
        numbers = Numbers(sheet, self.clock.files)
        return Table(sheet, sheet.rows, self.signals, numbers, self.clock, *self.roles, sheet)

    def tables(self) -> list[Table]:
        sheet, files = self.sheet, self.clock.files
        series = [*self.naming, *filter(None, [sheet.find(files.asset)])]
        time, used = self.clock.times(sheet, self.other_times, series)
        kept = time.is_not_null()
        if self.naming:
            kept &= self._names(sheet).is_not_null()
        if not kept.all():
            lost = sheet[~kept.to_numpy()]
            filled = np.any([lost.text(column).is_not_null().to_numpy() for column in lost.columns], axis=0)
            if len(rows := lost.rows[filled]):
                what = "time or name" if self.naming else "time"
                sheet.note(f"skipped {counted(len(rows), 'row')} with no readable {what}, from row {rows[0]}")
        sheet = sheet[kept.to_numpy()]
        signals = [name for name in sheet.columns if name not in (*used, *self.other_times, *series)]
        table = Table(
            sheet, time.filter(kept).to_numpy(), signals, Numbers(sheet, files), self.clock, *self.roles, sheet
        )
        return list(self._by_signal(table, used)) if self.naming else [table]

    def _by_signal(self, table: Table, used: list[str]) -> Iterator[Table]:
        sheet, failed = table.sheet, _failed(table.sheet)
        groups = pl.DataFrame({"name": self._names(sheet)}).with_row_index().group_by("name", maintain_order=True)
        for name, index in groups.agg("index").select("name", "index").iter_rows():
            rows = np.array(index, np.int64)
            part = sheet[rows]
            columns = {
                key: cells for key, cells in part.columns.items() if key not in (self.value, *self.naming, *used)
            }
            part = replace(part, columns=columns | {name: part.columns[self.value or ""]})
            bad = None if failed is None else failed[rows]
            yield replace(table, sheet=part, time=table.time[rows], signals=[name], failed=bad)


def _naming_columns(sheet: Sheet, files: Files) -> list[str]:
    given = [sheet.find(name) for name in files.name]
    if any(given):
        return list(filter(None, given))
    found = [
        column
        for name in NAME_COLUMNS
        for column in sheet.columns
        if bare(column) == name
        and column != sheet.find(files.asset)
        and any(re.search(r"[^\W\d_eE]", cell) for cell in sheet.sample(column))
    ]
    # InfluxDB calls a lone field `value`, and names the signal elsewhere.
    return [column for column in found if set(sheet.sample(column)) != {"value"}][:1] or found[:1]


def _failed(sheet: Sheet) -> Bools | None:
    """Historians mark a value with the word `Bad`, or with a classic OPC quality under 64."""
    column = sheet.find("quality", "status")
    if not column:
        return None
    quality = sheet.labels(column)
    codes = quality.cast(pl.Float64, strict=False)
    bad = quality.str.contains("(?i)^bad") | ((codes < OPC_UNCERTAIN) & bool((codes == OPC_GOOD).any()))
    bad = bad.fill_null(False)
    if bad.any():
        sheet.note(f"left out {counted(int(bad.sum()), 'value')} of bad quality, such as {sheet.cite(column, bad)}")
    return bad.to_numpy()
