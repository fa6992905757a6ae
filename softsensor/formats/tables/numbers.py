"""Reads a column as numbers. Whatever is not plainly a number is settled by evidence, counted aloud or refused."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from softsensor.arrays import Floats
from softsensor.errors import DataError
from softsensor.events import FAULT
from softsensor.formats.tables.sheets import SAMPLE, Sheet, as_text, counted, folded
from softsensor.settings.files import Files
from softsensor.wording import listed, suggest

MISSING = [
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "nil",
    "undefined",
    "-",
    "--",
    "---",
    "–",
    "—",
    "?",
]
SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0, "open": 1.0, "closed": 0.0}
PARTS = (
    r"^(?<limit>[<>≤≥]=?)? ?(?<digits>[-+]?(?:\d{1,3}(?:[ '’]\d{3})+)?[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?|[-+]?[\d '’]*\d)"
    r" ?(?<unit>[\p{L}%°‰][\p{L}%°/·^.\-]*[123]?)?$"
)
MARKS: dict[str | None, str] = {"point": ".", "comma": ","}
# Patterns by decimal mark, with examples for the point.
DOUBTFUL = {mark: rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$" for mark in ".,"}  # 1.234, which might be thousands
GROUPED = {mark: rf"^[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?$" for mark, other in (".,", ",.")}  # 1,234.5
DECIMAL = {mark: rf"^[-+]?(\d*|\d+([{other}]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?$" for mark, other in (".,", ",.")}
RARE = 0.1  # of a column's numbers


class Numbers:
    """One sheet's columns as numbers: NaN where a cell says nothing, and FAULT where it says something else."""

    def __init__(self, sheet: Sheet, files: Files) -> None:
        self.sheet, self.files = sheet, files
        step = len(sheet.rows) // SAMPLE + 1
        texts = [cells for cells in sheet.columns.values() if cells.dtype == pl.String]
        sample = pl.DataFrame({str(i): cells for i, cells in enumerate(texts)}).gather_every(step).get_columns()
        self.marks = _decimal_marks(as_text(pl.concat(sample))) if texts else set()

    def read(self, column: str, sheet: Sheet | None = None) -> Floats:
        """`sheet` is a part of the whole."""
        sheet = sheet or self.sheet
        cells = sheet.columns[column]
        numbers = cells.cast(pl.Float64) if cells.dtype.is_numeric() else self._from_text(sheet, column)
        values: Floats = numbers.to_numpy()
        if (faults := np.isinf(values)).any():
            first = sheet.cite(column, pl.Series(faults))
            sheet.note(f"left out {counted(int(faults.sum()), 'cell')} with no usable number, such as {first}")
            return np.where(faults, FAULT, values)
        return values

    def _from_text(self, sheet: Sheet, column: str) -> pl.Series:
        cells = sheet.columns[column].cast(pl.String)
        commas = self.files.decimal == "comma" or (self.marks == {","} and not self.files.decimal)
        numbers = (cells.str.replace(",", ".", literal=True) if commas else cells).cast(pl.Float64, strict=False)
        points = commas and cells.str.contains(".", literal=True).any()
        if numbers.null_count() == cells.null_count() and not points:
            return numbers
        if points or cells.filter(numbers.is_null()).str.contains(r"\d").any():
            numbers = self._spelled(sheet, column)
        rest = (numbers.is_null() & cells.is_not_null()).arg_true()
        words = as_text(cells.gather(rest)).str.to_lowercase().fill_null("")
        # `Off` is 0 only in a column of such words: a pH probe that is off does not read 0.
        meanings = dict.fromkeys(["", *MISSING], np.nan) | ({} if numbers.count() else SWITCH)
        return numbers.scatter(rest, words.replace_strict(meanings, default=FAULT, return_dtype=pl.Float64))

    def _spelled(self, whole: Sheet, column: str) -> pl.Series:
        """Numbers with limits, units or thousands marks. Each different cell is read once."""
        cells = whole.columns[column].cast(pl.String)
        firsts = cells.arg_unique()
        sheet = whole[firsts.to_numpy().astype(np.int64)]
        text = sheet.text(column).str.normalize("NFKC").str.replace("−", "-", literal=True).str.strip_prefix("'")
        limit, digits, unit = text.str.extract_groups(PARTS).struct.unnest()
        numbers = self._digits(sheet, column, digits.str.replace_all("[ '’]", ""))
        if limit.count():
            below = limit.str.contains("[<≤]").fill_null(False)
            if self.files.beyond_limit == "skip":
                first = sheet.cite(column, limit.is_not_null())
                sheet.note(f"{first} gives only a limit; set `files.beyond_limit` to use such cells")
                numbers = numbers.set(limit.is_not_null(), None)
            elif self.files.beyond_limit == "half":
                numbers = (numbers / 2).zip_with(below, numbers)
        if unit.count():
            numbers = _in_one_unit(sheet, column, numbers, unit)
        return cells.replace_strict(cells.gather(firsts), numbers, default=None)

    def _digits(self, sheet: Sheet, column: str, digits: pl.Series) -> pl.Series:
        """Most cells can mean only one number. For 1,234 the column decides, else the setting or the sheet."""
        marks, stated = _decimal_marks(digits), MARKS.get(self.files.decimal)
        plain = digits
        for mark, other in (".,", ",."):
            grouped = digits.str.contains(GROUPED[other]).fill_null(False)  # if `mark` marks thousands
            doubtful = digits.str.contains(DOUBTFUL[mark]).fill_null(False)
            if mark in marks or stated == mark or (self.marks == {mark} and not marks and not stated):
                grouped &= digits.str.contains(other, literal=True).fill_null(False)
            elif doubtful.any() and not stated and not (grouped & ~doubtful).any():
                if mark == "." and not marks and self.marks != {","}:
                    continue
                if self.marks != {other} or not digits.str.contains(rf"^[-+]?\d{{3}}([{other}]|$)").any():
                    raise DataError(
                        f"{sheet.name}: the {mark!r} in {sheet.cite(column, doubtful)} may mark decimals or "
                        "thousands; set `files.decimal` to point or comma, whichever marks decimals"
                    )
            plain = digits.str.replace_all(mark, "", literal=True).zip_with(grouped, plain)
        return plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _decimal_marks(cells: pl.Series) -> set[str]:
    """The marks that some cell shows beyond doubt."""
    return {mark for mark in ".," if (cells.str.contains(DECIMAL[mark]) & ~cells.str.contains(DOUBTFUL[mark])).any()}


def _in_one_unit(sheet: Sheet, column: str, numbers: pl.Series, unit: pl.Series) -> pl.Series:
    """`12.3 g/L` is 12.3 only if the whole column, or its name, says g/L: it might be `12.3 mg/L`, or `1.2 K`."""
    units = unit.drop_nulls().unique(maintain_order=True).to_list()
    everywhere = len(units) == 1 and unit.count() >= numbers.count()
    known = units if everywhere else [name for name in units if _names_unit(column, name)]
    strange = ~unit.is_in(known).fill_null(True) & unit.is_not_null()
    if strange.sum() > max(1, RARE * numbers.count()):
        raise DataError(
            f"{sheet.name}: column {column!r} mixes units ({listed(units)}), as in {sheet.cite(column, strange)}; "
            "export plain numbers in one unit (in Grafana, turn off `Formatted data`)"
        )
    if known:
        sheet.note(f"column {column!r} was read in {known[0]}")
    return numbers.set(strange, None)


def _names_unit(column: str, unit: str) -> bool:
    return bool(re.search(rf"[ (\[_]{re.escape(unit)}[)\]]?$", column))


def positions(sheet: Sheet, column: str, classes: Sequence[str]) -> Floats:
    """A classifier's labels as positions among its classes."""
    labels = sheet.labels(column)
    known: dict[str, float] = dict.fromkeys(MISSING, np.nan) | _numbered(map(folded, classes)) | _numbered(classes)
    found = {label: known.get(label, known.get(folded(label))) for label in labels.drop_nulls().unique()}
    for label, position in sorted(found.items(), key=lambda item: item[0]):
        if position is None:
            raise DataError(
                f"{sheet.name}: {sheet.cite(column, labels == label)} is not one of the model's `classes`; "
                + suggest(label, classes)
            )
    return labels.replace_strict(found, default=None, return_dtype=pl.Float64).to_numpy()


def _numbered(names: Iterable[str]) -> dict[str, float]:
    return {name: float(position) for position, name in enumerate(names)}
