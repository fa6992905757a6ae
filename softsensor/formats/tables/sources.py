"""Opens files, folders and frames as sheets."""

import csv
import glob
import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import fastexcel
import numpy as np
import polars as pl

from softsensor.errors import DataError
from softsensor.formats.tables.sheets import (
    ANNOTATIONS,
    HEAD,
    MOST_COLUMNS,
    NoTable,
    Sheet,
    distinct,
    find_header,
    split,
    tidy,
)
from softsensor.settings.files import Files
from softsensor.wording import listed

Source = Any  # a path, or a polars or pandas frame
Notes = list[tuple[str, str]]

LARGEST_FILE = 2 * 2**30
HEAD_CHARACTERS = 2**20
SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", *WORKBOOKS)


def expand(sources: Sequence[Source]) -> Iterator[Source]:
    """Folders give their tables, at any depth. Patterns are matched here if no shell has done so."""
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            yield source
            continue
        given = Path(source).expanduser()
        paths = [given] if given.exists() else sorted(map(Path, glob.glob(str(given), recursive=True)))  # noqa: PTH207
        if not paths:
            raise DataError(f"{source}: no such file or folder")
        for path in paths:
            if not path.is_dir():
                yield path
                continue
            found = [
                file
                for file in sorted(path.rglob("*"))
                if file.suffix.lower() in SUFFIXES
                and file.is_file()
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
            ]
            if not found and len(sources) == 1:
                raise DataError(f"{path} holds no file that ends in {listed(SUFFIXES)}")
            yield from found


def open_sheets(source: Source, files: Files, notes: Notes) -> list[Sheet]:
    if not isinstance(source, Path):
        return [_typed("the frame", _columns(source), None, notes)]
    try:
        if source.stat().st_size > LARGEST_FILE:
            raise DataError(f"{source} is over {LARGEST_FILE // 2**30} GiB; export it in several files")
        if source.suffix.lower() == ".parquet":
            return [_typed(str(source), _columns(pl.read_parquet(source, glob=False)), source, notes)]
        return list((_workbook if source.suffix.lower() in WORKBOOKS else _text)(source, files, notes))
    except OSError as error:
        raise DataError(f"{source}: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, fastexcel.FastExcelError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise DataError(f"{source} is damaged or is not what its name says ({cause}); export it again") from None


def _typed(name: str, columns: list[tuple[str, pl.Series]], path: Path | None, notes: Notes) -> Sheet:
    flat = [(tidy(n), c) for n, c in columns if not c.dtype.is_nested() and c.dtype not in (pl.Binary, pl.Object)]
    flat = [(n, c.dt.total_milliseconds() / 1000 if c.dtype == pl.Duration else c) for n, c in flat]
    return Sheet(name, distinct(flat), np.arange(1, len(columns[0][1]) + 1 if columns else 1), path, notes)


def _columns(frame: Any) -> list[tuple[str, pl.Series]]:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return list(frame.lazy().collect().to_dict().items())
    if not hasattr(frame, "reset_index"):
        raise DataError(f"give a path or a polars or pandas frame, not a {type(frame).__name__}")
    if any(frame.index.names) or frame.index.dtype.kind == "M":
        frame = frame.reset_index(allow_duplicates=True)
    return [(str(name), _from_pandas(cells)) for name, cells in frame.items()]


def _from_pandas(cells: Any) -> pl.Series:
    """By way of numpy, since polars' own conversion needs pyarrow."""
    if cells.dtype.kind == "M":
        moments = pl.Series(cells.to_numpy("datetime64[us]"))
        return moments.dt.replace_time_zone("UTC") if cells.dt.tz else moments
    if cells.dtype.kind in "fiub" and isinstance(cells.dtype, np.dtype):
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    return pl.Series(
        [None if gap else str(cell) for cell, gap in zip(cells, cells.isna(), strict=True)], dtype=pl.String
    )


def _workbook(path: Path, files: Files, notes: Notes) -> Iterator[Sheet]:
    book = fastexcel.read_excel(path.read_bytes())
    for title in book.sheet_names:
        name = f"{path}, sheet {title!r}" if len(book.sheet_names) > 1 else str(path)
        if files.sheets and title not in files.sheets and len(book.sheet_names) > 1:
            continue
        texts, numbers = (
            book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind).to_polars()
            for kind in ("string", "float")
        )
        grid = pl.DataFrame([_exact(*pair) for pair in zip(texts, numbers, strict=True)])
        if header := find_header([[tidy(cell) for cell in row] for row in grid.head(HEAD).rows()], files):
            start, anchor = header
            rows = np.arange(start, len(grid)) + 1
            yield from split(Sheet(name, grid[start:].to_dict(), rows, path, notes), anchor, None)
        elif len(grid):
            notes.append((name, "passed over, as it has no header row"))


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """A workbook's numbers come rounded as text."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text).alias(text.name)


def _text(path: Path, files: Files, notes: Notes) -> Iterator[Sheet]:
    text = _decoded(path, files)
    if "\n" not in text[:HEAD_CHARACTERS]:
        text = text.replace("\r", "\n")
    lines = re.findall(r"[^\n]*\n|[^\n]+", text[:HEAD_CHARACTERS])[: 2 * HEAD]
    for separator in SEPARATORS:
        head, offsets = _head(lines, separator)
        if header := find_header(head, files):
            break
    else:
        problem = "has no header row, or no tab, semicolon, comma or | between its columns" if lines else "is empty"
        raise NoTable(f"{path} {problem}")
    start, anchor = header
    fields = len(head[start])
    start = next((i for i, row in enumerate(head[:start]) if row and row[0] in ANNOTATIONS), start)
    body = text[offsets[start] :].encode()
    del text
    grid = _grid(path, body, separator, max(map(len, head[start:])), start)
    del body
    yield from split(Sheet(str(path), grid.to_dict(), np.arange(len(grid)) + start + 1, path, notes), anchor, fields)


def _decoded(path: Path, files: Files) -> str:
    encodings = ["utf_8", "utf_16", files.encoding.replace("-", "_")]
    # Any reading is accepted, however odd it looks: tag names are no natural language.
    matches = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=encodings, threshold=np.inf, preemptive_behaviour=False
    )
    try:
        text = str(min(matches, key=lambda match: not match.encoding.startswith("utf"))).lstrip("\ufeff")
    except ValueError:
        text = "\0"
    if "\0" in text[:1000]:
        raise NoTable(f"{path} is not text in Unicode or {files.encoding}; if it is text, set `files.encoding`")
    return text


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the character at which each begins."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ends = np.cumsum([0, *map(len, lines)])
    head, offsets = [], [0]
    try:
        for row in islice(reader, HEAD):
            head.append([tidy(cell) for cell in row])
            offsets.append(int(ends[reader.line_num]))
    except csv.Error:
        pass  # it is reported with its row once the whole file is read
    return head, offsets


def _grid(path: Path, body: bytes, separator: str, width: int, above: int) -> pl.DataFrame:
    if width > MOST_COLUMNS:
        raise DataError(f"{path} has over {MOST_COLUMNS:,} columns; export fewer")
    schema = {str(i): pl.String for i in range(width)}
    try:
        return pl.read_csv(body, has_header=False, separator=separator, schema=schema, missing_columns="insert")
    except pl.exceptions.ComputeError:
        pass  # polars takes neither a longer row nor a quote inside a field, such as 5" pipe
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(io.StringIO(body.decode(), newline=None), delimiter=separator, strict=True))
    except csv.Error:
        raise DataError(f"{path}: row {above + len(rows) + 1} has a quote that is not closed; mend it") from None
    width = min(max(map(len, rows)), width + HEAD)
    padded = (list(islice(chain(row, [""] * width), width)) for row in rows)
    grid = pl.DataFrame(padded, schema={str(i): pl.String for i in range(width)}, orient="row")
    return grid.select(pl.all().replace("", None))
