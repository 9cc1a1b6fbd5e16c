"""Parse JSON that a stranger may have written."""

from typing import Any

from pydantic_core import from_json

from crosslens.corpus.errors import InputError

MAX_JSON_VALUES = 2_000_000


def count_values(json: bytes) -> int:
    """Roughly, and never too few."""
    return sum(map(json.count, b",:[{"))


def parse_json(text: str | bytes, what: str) -> Any:
    """Values are counted first: three bytes of JSON can become sixty of Python."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if len(data) > MAX_JSON_VALUES and count_values(data) > MAX_JSON_VALUES:
        raise InputError(f"{what} has more than {MAX_JSON_VALUES:,} JSON values.")
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None
