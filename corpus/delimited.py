"""CSV and TSV as people save them: any usual separator, a title above the header, or no header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import dropwhile, zip_longest
from typing import Any

from crosslens.corpus.cells import typed_column
from crosslens.corpus.columns import column_key, columns_by_key, file_columns, names_picture
from crosslens.corpus.errors import InputError
from crosslens.corpus.walk import PICTURE_EXTENSIONS, extension_of

_DELIMITERS = "\t,;|"
_LINES_ABOVE_HEADER = 30
# Flickr token files number a picture's captions: NAME.jpg#0.
_PICTURE_NAME = rf"[^\t]+?\.(?:{'|'.join(PICTURE_EXTENSIONS)})(?:\.\d)?"
_HEADERLESS_ROW = re.compile(rf'"?({_PICTURE_NAME})(?:#\d+)?"?(?:[{_DELIMITERS}]| +)(.*)', re.I)


class NotATableError(InputError):
    """A readable file that holds something else, such as a data set's description."""


def read_delimited(
    text: str, name: str, key_columns: Collection[str], day_first: bool | None
) -> list[dict[str, Any]]:
    """The rows under the header, typed by column; `key_columns` stay text."""
    lines = list(io.StringIO(text, newline=None))
    filled = {number: line for number, line in enumerate(lines) if line.strip(_DELIMITERS + ' "\n')}
    if header := min(
        _headers(list(filled.items())[:_LINES_ABOVE_HEADER], key_columns), default=None
    ):
        _, start, delimiter = header
        rows = _split(lines, start, delimiter, name)
        return _typed_rows(rows, name, delimiter, key_columns, day_first)
    rows_only = list(dropwhile(lambda line: not _HEADERLESS_ROW.match(line), filled.values()))
    if filled and not (rows_only and all(map(_HEADERLESS_ROW.match, rows_only))):
        error = NotATableError if extension_of(name) == "txt" and not rows_only else InputError
        raise error(f"{name} has no header with a file_name or text column.")
    return list(map(_headerless_row, rows_only))


def _headers(
    lines: list[tuple[int, str]], key_columns: Collection[str]
) -> Iterator[tuple[int, int, str]]:
    """Lines that could be the header, as (doubt, line number, delimiter)."""
    for delimiter in _DELIMITERS:
        above: tuple[int, list[str]] = (0, [])
        for number, line in lines:
            cells = next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True))
            if _HEADERLESS_ROW.match(line) or any(map(names_picture, cells)):
                if len(above[1]) == len(cells) > 1 and all(above[1]):
                    yield 1, above[0], delimiter  # Names that we do not know, over pictures.
                break
            if any(column_key(cell) in key_columns for cell in cells):
                # A title of one word, "Captions", yields to a real header.
                yield (0 if sum(map(bool, cells)) > 1 else 2), number, delimiter
            above = number, cells


def _headerless_row(line: str) -> dict[str, Any]:
    match = _HEADERLESS_ROW.match(line)
    assert match
    caption = match[2].strip()
    if re.fullmatch(r'"([^"]|"")*"', caption):
        caption = caption[1:-1].replace('""', '"')
    return {"file_name": match[1], "caption": caption}


def _split(lines: list[str], start: int, delimiter: str, name: str) -> list[tuple[int, list[str]]]:
    def parse(**dialect: Any) -> list[tuple[int, list[str]]]:
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, **dialect)
        try:
            return [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{name}, line {start + reader.line_num}: {error}.") from None

    try:
        return parse(strict=True)
    except InputError:
        if delimiter != "\t":
            raise
        return parse(quoting=csv.QUOTE_NONE)  # Plain TSV has no quoting: a quote is just text.


def _typed_rows(
    numbered: list[tuple[int, list[str]]],
    name: str,
    delimiter: str,
    key_columns: Collection[str],
    day_first: bool | None,
) -> list[dict[str, Any]]:
    titles = numbered[0][1]
    header = [column_key(cell) for cell in titles]
    if repeated := [key for key, count in Counter(header).items() if key and count > 1]:
        raise InputError(f"{name} has two columns named {repeated[0]!r}.")
    rows: list[dict[str, Any]] = []
    for line, cells in numbered[1:]:
        if any(cells[len(header) :]):
            raise InputError(f"{name}, line {line} has more cells than the header; quote the text.")
        if any(cells) and cells != titles:
            rows.append(
                {key: cell for key, cell in zip_longest(header, cells, fillvalue="") if key}
            )
    columns = columns_by_key(rows)
    naming = file_columns(rows, columns)
    # A row of units or totals names no file, and must not turn a column of numbers into text.
    typed = [row for row in rows if any("." in row[key] for key in naming)] or rows
    for key in columns:
        if key not in key_columns and key not in naming:
            where = f"{name}, column {key!r},"
            values = typed_column([row[key] for row in typed], where, delimiter, day_first)
            for row, value in zip(typed, values, strict=True):
                row[key] = value
    return rows
