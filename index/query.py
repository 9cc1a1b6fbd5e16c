"""The one query type, which Python, the command line and HTTP share, and its answer."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, PlainValidator, model_validator

from crosslens.corpus.strokes import Strokes, parse_strokes
from crosslens.index.catalogue import Kind
from crosslens.index.items import Shown
from crosslens.index.validation import FileBytes, JsonObject, Request, Text, from_base64

MAX_K = 10_000
_KINDS_OF_QUERY = ("text", "image", "sketch", "video", "like", "vector")


def _file_or_strokes(value: Any) -> Any:
    is_file = isinstance(value, bytes) or (isinstance(value, str) and "[" not in value[:99])
    return from_base64(value) if is_file else parse_strokes(value)


Sketch = Annotated[
    bytes | Strokes,
    PlainValidator(_file_or_strokes, json_schema_input_type=FileBytes | Strokes),
]


class Query(Request):
    """One of `text`, `image`, `sketch`, `video`, `like` and `vector`.

    `text` may join any but the last.
    """

    text: Text | None = None
    image: FileBytes | None = None
    sketch: Sketch | None = Field(None, description="A picture, or a list of [xs, ys] strokes.")
    video: FileBytes | None = Field(None, description="A short clip.")
    like: str | None = Field(
        None, min_length=1, description="An id, itself left out of the answer."
    )
    vector: list[float] | None = Field(None, fail_fast=True, description="Of the backbone.")

    text_weight: float = Field(0.5, ge=0, le=1, description="The share of `text` beside a picture.")
    avoid: Text | None = Field(None, description="Words to steer away from.")
    avoid_weight: float = Field(0.5, ge=0, le=2)

    expand: bool = Field(True, description="Let a sketch's ten best photos help rank the rest.")
    rerank: bool = Field(True, description="Let a bundle's fusion network reorder the best.")

    target: Kind = "image"
    k: int = Field(10, ge=1, le=MAX_K)
    filter: JsonObject | None = Field(None, description="Field to value, or field to operators.")
    min_score: float | None = None
    collapse: bool = Field(False, description="Show only the best of each set of near-duplicates.")
    cursor: str | None = Field(None, min_length=1, description="The previous `next_cursor`.")

    @property
    def given(self) -> list[str]:
        return [name for name in _KINDS_OF_QUERY if getattr(self, name) is not None]

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        given = self.given
        if not given:
            raise ValueError(f"give one of {', '.join(_KINDS_OF_QUERY)}")
        if len(given) > 1 and (given[0] != "text" or len(given) > 2 or "vector" in given):
            raise ValueError(f"give one query at a time, not {' and '.join(given)}")
        return self


class Result(Shown):
    score: float = Field(description="A cosine, comparable only within one answer.")
    text: str | None = None
    item: str | None = Field(None, description="For a caption, the id of its picture.")
    time: float | None = Field(None, description="For a video, its best moment, in seconds.")


class Answer(BaseModel):
    results: list[Result]
    next_cursor: str | None = Field(description="Null on the last page.")
    truncated: bool = Field(description="The text was longer than the model reads, and was cut.")
    weak_match: bool | None = Field(description="Nothing matches well. Null after the first page.")
