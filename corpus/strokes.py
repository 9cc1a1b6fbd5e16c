"""Quick, Draw!'s strokes, read and checked."""

from typing import Annotated, Any

from pydantic import FailFast, TypeAdapter, ValidationError

from crosslens.corpus.errors import InputError
from crosslens.corpus.json_text import parse_json

Strokes = list[list[list[float]]]

MAX_POINTS = 100_000

_Coordinates = Annotated[list[float], FailFast()]
_STROKES = TypeAdapter(Annotated[list[Annotated[list[_Coordinates], FailFast()]], FailFast()])


def parse_strokes(given: Any) -> Strokes:
    """A list of strokes, a Quick, Draw! record that holds one, or either as JSON."""
    try:
        for _ in range(2):  # A record may hold its drawing as JSON in turn.
            given = parse_json(given, "The sketch") if isinstance(given, str | bytes) else given
            given = given["drawing"] if isinstance(given, dict) else given
        strokes = _STROKES.validate_python(given)
    except (ValidationError, KeyError):
        raise InputError("A sketch is a picture, or a list of [xs, ys] strokes.") from None
    if sum(1 + len(stroke[0]) for stroke in strokes if stroke) > MAX_POINTS:
        raise InputError(f"A sketch may have at most {MAX_POINTS:,} points.")
    return strokes
