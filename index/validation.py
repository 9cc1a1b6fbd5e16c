"""Field types that requests share, and their errors as single sentences."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    WithJsonSchema,
)

from crosslens.corpus.errors import InputError

MAX_TEXT_CHARACTERS = 20_000
MAX_OBJECT_BYTES = 1_000_000
_MOST_FAULTS_READ = 10_000


Checked = TypeVar("Checked", bound=BaseModel)


def checked(kind: type[Checked], fields: Any) -> Checked:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        if (count := error.error_count()) > _MOST_FAULTS_READ:
            raise InputError(f"Bad request: it has {count:,} faults.") from None
        raise InputError(explain(error.errors())) from None


class Request(BaseModel, extra="forbid", allow_inf_nan=False):
    @classmethod
    def checked(cls, fields: Any) -> Self:
        return checked(cls, fields)


def explain(problems: Sequence[Mapping[str, Any]]) -> str:
    """The first problem, without the offending input, which may be megabytes of picture."""
    problem = problems[0]
    place = [str(part) for part in problem["loc"] if part not in ("body", "query", "path")]
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if problem["type"] == "extra_forbidden":
        message = "there is no such field"
    text = f"Bad {'.'.join(place[:4]) or 'request'}: {message[0].lower()}{message[1:]}."
    return text.encode(errors="replace").decode()


def from_base64(value: Any) -> Any:
    """Bytes are a file's content already. Text is base64, bare or as a `data:` URI."""
    if not isinstance(value, str):
        return value
    encoded = value.partition(",")[2] if value.startswith("data:") else value
    try:
        compact = encoded.encode().translate(None, b" \t\r\n").rstrip(b"=")
        return base64.b64decode(compact + b"=" * (-len(compact) % 4), b"-_", validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _storable(value: dict[str, Any]) -> dict[str, Any]:
    try:
        size = len(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except ValueError:
        raise ValueError("numbers must be finite, and text valid Unicode") from None
    if size > MAX_OBJECT_BYTES or _depth(value) > 16:
        raise ValueError("it is larger than 1 MB or nested more than 16 deep")
    return value


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


BASE64_SCHEMA = {"type": "string", "contentEncoding": "base64", "description": "A picture file."}

FileBytes = Annotated[bytes, BeforeValidator(from_base64), WithJsonSchema(BASE64_SCHEMA)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_not_blank)]
JsonObject = Annotated[dict[str, JsonValue], AfterValidator(_storable)]
