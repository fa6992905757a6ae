"""Finds the header in a grid of cells, and names the columns beneath it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from softsensor.arrays import Bools, Ints
from softsensor.errors import DataError
from softsensor.settings.files import Files

HEAD = 100  # rows in which to look for the header
SAMPLE = 200  # cells by which to judge a column
MOST_COLUMNS = 20_000
MOST_HEADERS = 1000  # different ones in one file

# In order of preference.
TIME_NAMES = ("time", "timestamp", "datetime", "drawn", "sampletime", "sampled", "ts", "date", "sampledate", "datum")
DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:\D|$)|\d{1,2}[-. ]+[^\W\d_]{3,9}[-., ]+\d{2}|[^\W\d_]{3,9}\.? \d{1,2}\b.* \d{4}"
)
MOMENT = re.compile(rf"(?:[^\W\d_]{{2,9}},? )?(?:{DATE})|\d{{1,2}}[:hH]\d\d|\d{{8}}[T_ ]?\d*Z?(?:\.\d+)?$")
NUMBER = re.compile(r"[-+<>]?[.,]?\d")
UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")
PADDING = ' \t\r\n"\xa0\ufeff'
ANNOTATIONS = ("#datatype", "#group", "#default")


class NoTable(DataError):
    """The file is not a timed table at all, so it may be passed over where it came along with others."""


class Unsettled(DataError):
    """A `files` setting is needed, and the data shows which."""

    def __init__(self, message: str, **remedy: Any) -> None:
        super().__init__(message)
        self.remedy = remedy


@dataclass(frozen=True)
class Sheet:
    """Named columns, as text or as the file typed them."""

    name: str
    columns: dict[str, pl.Series]
    rows: Ints  # as a spreadsheet would number them
    path: Path | None = None
    notes: list[tuple[str, str]] = field(default_factory=list)  # (sheet, note); shared by all sheets of one reading

    def __getitem__(self, rows: Bools | Ints) -> Self:
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        unbroken = len(index) and (np.diff(index) == 1).all()  # a slice copies nothing
        picked = slice(int(index[0]), int(index[-1]) + 1) if unbroken else pl.Series(index)
        return replace(
            self, columns={name: cells[picked] for name, cells in self.columns.items()}, rows=self.rows[rows]
        )

    def find(self, *names: str) -> str | None:
        """The column that goes by the first of these names, in any letter case or spacing."""
        plain = {bare(column): column for column in reversed(self.columns)}
        return next((c for name in names if (c := name if name in self.columns else plain.get(bare(name)))), None)

    def text(self, column: str) -> pl.Series:
        return as_text(self.columns[column])

    def labels(self, column: str) -> pl.Series:
        """Names of batches, assets or classes. A spreadsheet or pandas may have turned 7 into 7.0."""
        cells = self.columns[column].cast(pl.String)
        spelled = cells.unique().drop_nulls()
        labels = as_text(spelled).str.replace(r"^(\d+)\.0$", "$1").replace("NaN", None)
        return cells if labels.equals(spelled) else cells.replace(spelled, labels)

    def sample(self, column: str, most: int = SAMPLE) -> list[str]:
        """Filled cells from all along the column."""
        cells = self.columns[column]
        cells = cells.drop_nulls() if cells.has_nulls() else cells
        picked = cells.to_list() if len(cells) <= SAMPLE else cells.gather_every(len(cells) // SAMPLE + 1).to_list()
        return [text for cell in picked[:: len(picked) // most + 1] if (text := str(cell).strip(PADDING))]

    def note(self, note: str) -> None:
        self.notes.append((self.name, note))

    def cite(self, column: str, where: pl.Series) -> str:
        """The first of some cells, for a message."""
        index = int(where.arg_true()[0])
        return f"{str(self.columns[column][index]).strip()[:60]!r} (row {self.rows[index]}, column {column!r})"


def as_text(cells: pl.Series) -> pl.Series:
    text = pl.first().cast(pl.String).str.strip_chars(PADDING)
    return cells.to_frame().select(pl.when(text != "").then(text)).to_series()


def tidy(name: str | None) -> str:
    return " ".join((name or "").replace("\ufeff", "").split()).removeprefix("# ")


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def bare(name: str) -> str:
    """`Batch ID`, `batch_id` and `Batch-Id (-)` are all `batchid`."""
    return re.sub(r"[\W_]", "", UNIT.sub("", folded(name)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def find_header(head: Sequence[Sequence[str]], files: Files) -> tuple[int, str] | None:
    """The header's row, and the name by which any later header is known. Titles, details and units lose to it."""
    moments = [[i for i, cell in enumerate(row) if MOMENT.match(cell)] for row in head]
    clock = Counter(i for row in moments for i in row[:1]).most_common(1)
    widths = sorted(len(row) for row in head if any(row))
    if not widths or widths[len(widths) // 2] < 2:
        return None
    at = clock[0][0] if clock else 0
    used = {i for row, found in zip(head, moments, strict=True) if found for i, cell in enumerate(row) if cell}
    times = {bare(name) for name in (*files.time, *TIME_NAMES)}

    names = {}
    for index, row in enumerate(head):
        filled = {cell for cell in row if cell and not UNIT.fullmatch(cell)}
        # A spectrum's columns are numbers, but its first is not.
        worded = not NUMBER.match(row[at]) if at < len(row) and row[at] else not all(map(NUMBER.match, filled))
        if len(filled) > 1 and worded and not moments[index] and row[0] not in ANNOTATIONS:
            names[index] = min(len(filled), len(used) or len(filled))
    if not names:
        return None

    def merit(index: int) -> tuple[bool, int, bool, int]:
        row = head[index]
        timed = at < len(row) and bare(row[at]) in times and 2 * names[index] >= max(names.values())
        return timed, names[index], any(head[index + 1 : index + 2] and head[index + 1]), -index

    best = head[max(names, key=merit)]
    anchor = best[at] if at < len(best) and best[at] else next(filter(None, best))
    full = sum(map(bool, best))
    return next(i for i in names if anchor in head[i] and 2 * sum(map(bool, head[i])) > full), anchor


def split(whole: Sheet, anchor: str, fields: int | None) -> Iterator[Sheet]:
    """Cut a grid at each header. Blocks under the same header are one sheet. `fields` is a text header's length."""
    grid = pl.DataFrame(list(whole.columns.values()))
    if len(grid) and grid[0, 0] in ANNOTATIONS:
        whole, grid = _without_annotations(whole, grid)
    spellings = {cell for row in grid.head(HEAD).rows() for cell in row if cell and tidy(cell.strip(' "')) == anchor}
    spellings |= {f"\ufeff{cell}" for cell in spellings} | {f'\ufeff"{anchor}"'}  # from files joined end to end
    marked = grid.select(pl.any_horizontal(pl.all().is_in(list(spellings)))).to_series().fill_null(False)
    is_header = marked.to_numpy().copy()
    headers: dict[tuple[str, ...], int] = {}
    kinds = []
    for index, row in zip(np.flatnonzero(is_header), grid.filter(is_header).iter_rows(), strict=True):
        header = tuple(tidy((cell or "").strip(PADDING)) for cell in row)
        is_header[index] = not any(map(MOMENT.match, header))  # a remark or a tag may also be called `time`
        if is_header[index]:
            kinds.append(headers.setdefault(header, len(headers)))
    if len(headers) > MOST_HEADERS:
        raise DataError(f"{whole.name} has over {MOST_HEADERS} different header rows; export one table at a time")
    under = np.array([-1, *kinds])[np.cumsum(is_header)]
    for header, kind in headers.items():
        block = whole[(under == kind) & ~is_header]
        named = _aligned(block, header, fields)
        # Some historians give every signal a time column of its own.
        starts = [i for i, (name, _) in enumerate(named) if name == anchor][1:]
        for start, end in pairwise([0, *starts, len(named)]):
            yield replace(block, columns=distinct(named[start:end]))


def _without_annotations(whole: Sheet, grid: pl.DataFrame) -> tuple[Sheet, pl.DataFrame]:
    """InfluxDB's annotated CSV: an empty cell takes its block's `#default`, and a failed query ends in an error."""
    first = pl.first().fill_null("")
    failed = grid.filter(((pl.nth(1) == "error") & (pl.nth(2) == "reference")).shift())
    if len(failed):
        raise DataError(f"{whole.name} is incomplete, as InfluxDB failed with {failed[0, 1]!r}; export it again")
    kept = grid.select(~first.str.starts_with("#") & pl.any_horizontal(pl.all().is_not_null())).to_series()
    defaults = pl.when(first == "#default").then(pl.all().fill_null("")).name.keep().forward_fill()
    given = grid.select(defaults)
    grid = pl.DataFrame([cells.fill_null(given[cells.name].replace(["", "#default"], None)) for cells in grid])
    grid = grid.filter(kept)
    return replace(whole, columns=grid.to_dict(), rows=whole.rows[kept.to_numpy()]), grid


def _aligned(block: Sheet, header: Sequence[str], fields: int | None) -> list[tuple[str, pl.Series]]:
    """Pair names with columns. In text, a field too many means that the row's cells have slipped."""
    keys, columns = list(block.columns), list(block.columns.values())
    last = max(i for i, name in enumerate(header) if name) + 1
    for i in range(last, len(columns)) if fields else ():
        extra = as_text(columns[i])
        slipped = (extra.str.contains(r"^[-+.\d]") if i < (fields or 0) else extra.is_not_null()).fill_null(False)
        if not slipped.any():
            continue
        filled = [cells for cells in columns if as_text(cells).count()]
        if len(filled) != last or not all(header[:last]) or slipped.sum() < 0.9 * columns[0].count():
            raise DataError(
                f"{block.name}: row {block.rows[slipped.arg_true()[0]]} has more fields than the header has names, "
                f"the first being {block.text(keys[i]).filter(slipped)[0][:60]!r}; name every column, and put quotes "
                "round any decimal comma or text that holds the separator"
            )
        block.note("the rows have more fields than names, so the empty fields were passed over")
        columns = filled
        break
    return [(name or f"column {i + 1}", columns[i]) for i, name in enumerate(header[:last])]


def distinct(named: Iterable[tuple[str, pl.Series]]) -> dict[str, pl.Series]:
    """Different columns of one name are numbered, so that neither is taken for the other."""
    groups: dict[str, list[pl.Series]] = {}
    for name, cells in named:
        group = groups.setdefault(name, [])
        if not group or not group[0].equals(cells):
            group.append(cells.alias("cell"))
    return {
        f"{name} #{i}" if len(group) > 1 else name: cells
        for name, group in groups.items()
        for i, cells in enumerate(group, 1)
    }
