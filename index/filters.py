"""Metadata filters, compiled to SQL over the `fields` table. Users' values are only ever bound."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosslens.corpus.errors import InputError
from crosslens.index.catalogue import Connection, scalar
from crosslens.index.fields import DAY, TYPE_RANGES, Stored, field_ids, stored, type_of, types_in
from crosslens.index.vectors import Integers

MAX_CONDITIONS = 64
MAX_VALUES = 10_000

FieldTypes = dict[str, list[str]]

_COMPARISONS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_OPPOSITES = {"ne": "eq", "nin": "in"}
_OPERATORS = ("eq", "in", *_OPPOSITES, *_COMPARISONS, "prefix", "contains", "exists", "not")
_LAST_CHARACTER = "\U0010ffff"

# By Hoeffding's bound, a sample this large overstates a share by the margin once in ten million.
_SAMPLE = np.random.default_rng(0).random(128)
_SAMPLE_MARGIN = 0.25


@dataclass(frozen=True)
class _Sql:
    text: str
    parameters: Sequence[Any] = ()


def _joined(separator: str, parts: Sequence[_Sql], around: str = "({})") -> _Sql:
    text = around.format(separator.join(part.text for part in parts))
    return _Sql(text, [value for part in parts for value in part.parameters])


@dataclass(frozen=True)
class _Condition:
    test: _Sql
    """Whether the item `candidate.item` passes."""
    rows: _Sql | None = None
    """The rows of `fields` that satisfy it, where it is no negation."""


def _having(rows: _Sql) -> _Condition:
    exists = (
        "EXISTS (SELECT 1 FROM fields INDEXED BY fields_of_item WHERE item = candidate.item AND {})"
    )
    return _Condition(_joined("", [rows], exists), rows)


def _negated(conditions: Sequence[_Condition]) -> _Condition:
    return _Condition(_joined(" AND ", [each.test for each in conditions], "NOT ({})"))


class Filter:
    """All of a filter's conditions must hold. One on a list holds if it does for any element."""

    def __init__(
        self, db: Connection, conditions: dict[str, Any], fields: FieldTypes | None = None
    ) -> None:
        """In a shard, `fields` are those of the whole collection, some of which it may lack."""
        self._db, self._fields = db, fields
        self._counts = {"conditions": 0, "values": 0}
        self._conditions: list[_Condition] = []
        known = field_ids(db)
        for name, wanted in conditions.items():
            if name not in (fields or known):
                names = ", ".join(list(fields or known)[:100]) or "none yet"
                raise InputError(f"No item has a field {name!r}; the fields are: {names}.")
            self._conditions += self._compile(name, known.get(name, -1), wanted)
        self.key = json.dumps(conditions, sort_keys=True)

    def items(self, limit: int = -1) -> Integers:
        """The numbers of up to `limit` items that pass, in no order and perhaps repeated."""
        indexed = [each for each in self._conditions if each.rows]
        driver = min(indexed, key=self._breadth) if len(indexed) > 1 else next(iter(indexed), None)
        if driver and driver.rows:
            start = _joined("", [driver.rows], "SELECT item FROM fields WHERE {}")
        else:
            start = _Sql("SELECT number AS item FROM items")
        return self._passing(
            start, [each for each in self._conditions if each is not driver], limit
        )

    def among(self, items: Integers) -> Integers:
        start = _Sql("SELECT value AS item FROM json_each(?)", [json.dumps(items.tolist())])
        return self._passing(start, self._conditions)

    def surely_passes(self, count: int) -> bool:
        """Whether a sample shows that so many items pass, which is quicker than counting them."""
        highest = scalar(self._db, "SELECT max(number) FROM items") or 1
        if (share := count / highest + _SAMPLE_MARGIN) > 1:
            return False
        drawn = json.dumps((1 + _SAMPLE * highest).astype(int).tolist())
        start = _Sql(
            "SELECT number AS item FROM json_each(?) JOIN items ON number = value", [drawn]
        )
        return len(self._passing(start, self._conditions)) >= share * len(_SAMPLE)

    def following(self, number: int, limit: int) -> Integers:
        """The next items that pass, in order."""
        start = _Sql("SELECT number AS item FROM items WHERE number > ?", [number])
        return self._passing(start, self._conditions, limit, "ORDER BY item")

    def _passing(
        self, start: _Sql, conditions: Sequence[_Condition], limit: int = -1, order: str = ""
    ) -> Integers:
        test = _joined(" AND ", [_Sql("1"), *(each.test for each in conditions)])
        # One string crosses into Python several times faster than as many rows.
        listed = scalar(
            self._db,
            f"""SELECT group_concat(item) FROM (
                SELECT item FROM ({start.text}) AS candidate WHERE {test.text} {order} LIMIT ?)""",
            *start.parameters,
            *test.parameters,
            limit,
        )
        return np.fromstring(listed or "", np.int64, sep=",")

    def _breadth(self, condition: _Condition) -> int:
        assert condition.rows
        count = (
            f"SELECT count(*) FROM (SELECT 1 FROM fields WHERE {condition.rows.text} LIMIT 20000)"
        )
        return scalar(self._db, count, *condition.rows.parameters)

    def _compile(self, name: str, field: int, wanted: Any) -> Iterator[_Condition]:
        if not isinstance(wanted, dict):
            wanted = {"in" if isinstance(wanted, list) else "eq": wanted}
        if not wanted:
            raise InputError(f"The filter on {name!r} has no operator.")
        in_field = _Sql(f"field = {field}")
        types = self._fields[name] if self._fields else types_in(self._db, field)
        bounds = []
        for operator, operand in wanted.items():
            self._spend("conditions", 1, MAX_CONDITIONS)
            if operator not in _OPERATORS:
                raise InputError(f"{operator!r} is no filter operator: {', '.join(_OPERATORS)}.")
            if operator == "not" or operator in _OPPOSITES:
                opposite = operand if operator == "not" else {_OPPOSITES[operator]: operand}
                yield _negated(list(self._compile(name, field, opposite)))
            elif operator == "exists":
                if not isinstance(operand, bool):
                    raise InputError(f"'exists' on {name!r} takes true or false.")
                yield _having(in_field) if operand else _negated([_having(in_field)])
            else:
                values = self._operands(name, operator, operand, types)
                if operator in _COMPARISONS:
                    bounds.append(_comparison(operator, values[0]))
                else:
                    yield _having(_joined(" AND ", [in_field, _match(operator, values)]))
        if bounds:
            # SQLite seeks by the first bounds that it is given, so the type's come last.
            of_type = _Sql(TYPE_RANGES[type_of(bounds[0].parameters[0])])
            yield _having(_joined(" AND ", [in_field, *bounds, of_type]))

    def _operands(self, name: str, operator: str, operand: Any, types: list[str]) -> list[Stored]:
        if operator == "in" and not isinstance(operand, list):
            raise InputError(f"'in' and 'nin' on {name!r} take a list.")
        given = operand if operator == "in" else [operand]
        self._spend("values", len(given), MAX_VALUES)
        for value in given:
            finite = not isinstance(value, float) or math.isfinite(value)
            if not isinstance(value, int | float | str) or not finite:
                raise InputError(f"The filter on {name!r} needs a text, a number or a boolean.")
            if operator == "prefix" and not isinstance(value, str):
                raise InputError(f"'prefix' on {name!r} takes a text.")
            if types and type_of(stored(value)) not in types:
                raise InputError(f"The field {name!r} is {' or '.join(types)}; {value!r} is not.")
        return [value if operator == "prefix" else stored(value) for value in given]

    def _spend(self, what: str, amount: int, limit: int) -> None:
        self._counts[what] += amount
        if self._counts[what] > limit:
            raise InputError(f"A filter may have at most {limit:,} {what}.")


def _is_day(value: Stored) -> bool:
    return isinstance(value, str) and bool(DAY.fullmatch(value))


def _comparison(operator: str, value: Stored) -> _Sql:
    if _is_day(value) and operator in ("gt", "lte"):  # A date stands for its whole day.
        value = f"{value!s}T24"
    elif operator in ("gte", "lt") and isinstance(value, str) and _is_day(day := value[:10]):
        value = day if value == f"{day}T00:00:00" else value  # A bare date counts as midnight.
    return _Sql(f"value {_COMPARISONS[operator]} ?", [value])


def _match(operator: str, values: list[Stored]) -> _Sql:
    if operator == "prefix":
        return _Sql("value BETWEEN ? AND ?", [values[0], f"{values[0]!s}{_LAST_CHARACTER}"])
    if operator == "contains" and isinstance(values[0], str):
        folded = "lower(value)" if values[0].isascii() else "casefold(value)"
        # The first test reads the index alone, and so spares most rows the look-up of `in_list`.
        text = f"instr({folded}, ?) AND (NOT in_list OR {folded} = ?)"
        return _Sql(text, [values[0].casefold()] * 2)
    marks = ", ".join("?" * len(values))
    if not values or not all(map(_is_day, values)):
        return _Sql(f"value IN ({marks})", values)
    # A date matches the times on that day, but not a folder called "2024-06-01 Beach".
    days = sorted(map(str, values))
    return _Sql(
        f"""value BETWEEN ? AND ? AND substr(value, 1, 10) IN ({marks})
        AND (length(value) = 10 OR substr(value, 11) GLOB 'T[0-9][0-9]:*')""",
        [days[0], f"{days[-1]}T24", *days],
    )
