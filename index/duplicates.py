"""What `crosslens duplicates` reports."""

from pydantic import BaseModel, Field


class Stretch(BaseModel):
    id: str
    start: float = Field(description="In seconds.")
    end: float


class Overlap(BaseModel):
    """Two stretches that show the same footage."""

    first: Stretch
    second: Stretch


class PictureGroup(BaseModel):
    ids: list[str]


class VideoGroup(BaseModel):
    """Videos joined by overlaps. Two of them may have nothing in common but a third."""

    ids: list[str]
    overlaps: list[Overlap]


class Duplicates(BaseModel):
    pictures: list[PictureGroup]
    videos: list[VideoGroup]
    not_compared: int = Field(description="Pictures that came as vectors alone, with no pixels.")
