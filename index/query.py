"""The one query type, which Python, the command line and HTTP share, and its answer."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PlainValidator, TypeAdapter, ValidationError, model_validator

from crosslens.index.items import Shown
from crosslens.index.validation import FileBytes, JsonObject, Request, Text, from_base64

MAX_K = 10_000
MAX_STROKE_POINTS = 100_000

StrokeLists = list[list[list[float]]]
_strokes = TypeAdapter(StrokeLists)


def _file_or_strokes(value: Any) -> bytes | StrokeLists:
    if isinstance(value, str | bytes):
        return from_base64(value)
    try:
        strokes = _strokes.validate_python(value)
    except ValidationError:
        raise ValueError("it must be a picture in base64, or a list of [xs, ys] strokes") from None
    if sum(1 + len(stroke[0]) for stroke in strokes if stroke) > MAX_STROKE_POINTS:
        raise ValueError(f"it has more than {MAX_STROKE_POINTS:,} points")
    return strokes


Sketch = Annotated[
    bytes | StrokeLists,
    PlainValidator(_file_or_strokes, json_schema_input_type=FileBytes | StrokeLists),
]


class Query(Request):
    """One of `text`, `image`, `sketch`, `like` and `vector`; `text` may join the middle three."""

    text: Text | None = None
    image: FileBytes | None = None
    sketch: Sketch | None = Field(None, description="A picture, or a list of [xs, ys] strokes.")
    like: str | None = Field(
        None, min_length=1, description="An id, itself left out of the answer."
    )
    vector: list[float] | None = Field(None, description="A vector of the backbone.")

    text_weight: float = Field(0.5, ge=0, le=1, description="The share of `text` beside a picture.")
    avoid: Text | None = Field(None, description="Words to steer away from.")
    avoid_weight: float = Field(0.5, ge=0, le=2)

    target: Literal["image", "text"] = "image"
    k: int = Field(10, ge=1, le=MAX_K)
    filter: JsonObject | None = Field(None, description="Field to value, or field to operators.")
    min_score: float | None = None
    collapse: bool = Field(False, description="Show only the best of each set of near-duplicates.")
    cursor: str | None = Field(None, min_length=1, description="The previous `next_cursor`.")

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        names = ("text", "image", "sketch", "like", "vector")
        given = [name for name in names if getattr(self, name) is not None]
        if not given:
            raise ValueError(f"give one of {', '.join(names)}")
        if len(given) > 1 and (given[0] != "text" or len(given) > 2 or "vector" in given):
            raise ValueError(f"give one query at a time, not {' and '.join(given)}")
        return self


class Result(Shown):
    score: float = Field(description="A cosine, comparable only within one answer.")
    text: str | None = None
    item: str | None = Field(None, description="For a caption, the id of its picture.")


class Answer(BaseModel):
    results: list[Result]
    next_cursor: str | None = Field(description="Null on the last page.")
    truncated: bool = Field(description="The text was longer than the model reads, and was cut.")
    weak_match: bool | None = Field(
        description="Nothing matches well. Judged for the first page of a text-to-image query."
    )
