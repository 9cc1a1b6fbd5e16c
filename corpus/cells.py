"""Give a text table's columns their types. A column gets a type only if every cell has it."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from crosslens.corpus.errors import InputError

_MISSING = re.compile(r"|-|#?n/?a|nan|-?inf|null|none|#[a-z/0]+[!?]", re.IGNORECASE)
_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
_NUMERIC_DATE = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2}(\d{2})?\b")
_DAY_FIRST = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
_UNAMBIGUOUS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y:%m:%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")

Reader = Callable[[str], Any]


def typed_column(
    cells: Sequence[str], where: str, delimiter: str, day_first: bool | None
) -> list[Any]:
    """Booleans, numbers, ISO dates, or else the text as it is. Empty cells become None."""
    distinct = [cell for cell in dict.fromkeys(cells) if not _MISSING.fullmatch(cell)]
    for rivals, remedy in _readers(distinct[0] if distinct else "", delimiter, day_first):
        readings = [reading for read in rivals if (reading := _read_all(read, distinct))]
        if not readings:
            continue
        for cell in distinct:
            if (first := readings[0][cell]) != (second := readings[-1][cell]):
                raise InputError(f"{where} has {cell!r}, which is {first} or {second}; {remedy}.")
        return [readings[0].get(cell) for cell in cells]
    return [cell or None for cell in cells]


def _readers(
    example: str, delimiter: str, day_first: bool | None
) -> Iterator[tuple[list[Reader], str]]:
    """Groups of rival ways to read a column, each with what to do if they disagree."""
    yield [lambda cell: _BOOLEANS[cell.lower()]], ""
    point, comma = _number_reader(".", ","), _number_reader(",", ".")
    if delimiter != ";":  # Only where semicolons separate cells does 1.234 often mean 1234.
        yield [_number_reader(".", "")], ""
    yield [point, comma], "save the numbers with a decimal point and no thousands separator"
    yield [_iso_date], ""
    orders: list[Sequence[str]] = [_UNAMBIGUOUS]
    if _NUMERIC_DATE.match(example):
        orders = [_DAY_FIRST, _MONTH_FIRST]
        if day_first is not None:
            orders = [_DAY_FIRST if day_first else _MONTH_FIRST]
    yield list(map(_date_reader, orders)), "pass --day-first or --month-first"


def _read_all(read: Reader, cells: list[str]) -> dict[str, Any] | None:
    try:
        return {cell: read(cell) for cell in cells}
    except (KeyError, ValueError):
        return None


def _number_reader(decimal: str, thousands: str) -> Reader:
    marks = f"[{thousands} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    # Leading zeros and very long runs of digits are identifiers, which stay text.
    whole = rf"0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}({marks}\d{{3}}){{1,5}}"
    pattern = re.compile(rf"[-+]?({whole}|(?=[{decimal}]\d))([{decimal}]\d+)?([eE][-+]?\d\d?)?")

    def read(cell: str) -> int | float:
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if not pattern.fullmatch(cell):
            raise ValueError(cell)
        plain = re.sub(marks, "", cell).replace(decimal, ".")
        return int(plain) if plain.lstrip("+-").isdigit() else float(plain)

    return read


def _iso_date(cell: str) -> str:
    if cell[4:5] != "-" or "W" in cell:
        raise ValueError(cell)
    return _written(datetime.fromisoformat(cell), with_time=":" in cell)


def _date_reader(spellings: Sequence[str]) -> Reader:
    formats = [spelling + time for time in _TIMES for spelling in spellings]

    def read(cell: str) -> str:
        for format in formats:
            with suppress(ValueError):
                moment = datetime.strptime(cell, format)
                formats.insert(0, formats.pop(formats.index(format)))  # The next cell is alike.
                return _written(moment, with_time="%M" in format)
        raise ValueError(cell)

    return read


def _written(moment: datetime, with_time: bool) -> str:
    return moment.isoformat() if with_time else moment.date().isoformat()
