"""What a collection says about itself, and about its last index run."""

import os

from pydantic import BaseModel, Field, field_serializer

from crosslens.index.catalogue import Catalogue, scalar
from crosslens.index.fields import FieldSummary, summarise_fields
from crosslens.index.index_descriptions import IndexDescription, index_descriptions
from crosslens.models.identity import ModelId


class RunReport(BaseModel):
    source: str
    added: int = 0
    updated: int = 0
    renamed: int = 0
    removed: int = 0
    unchanged: int = 0
    deleted_earlier: int = Field(0, description="Files whose items the API deleted or replaced.")
    pictures_encoded: int = 0
    texts_encoded: int = 0
    kept: dict[str, int] = Field({}, description="Items whose files are gone, counted by reason.")
    skipped: dict[str, str] = Field({}, description="File name to reason.")
    unsupported: list[str] = []
    finished: str = ""
    seconds: float = 0

    @property
    def changed_anything(self) -> bool:
        return bool(self.added or self.updated or self.renamed or self.removed)

    def says_more_than(self, last: "RunReport | None") -> bool:
        outcome = (self.source, self.skipped, self.kept)
        return (
            self.changed_anything or not last or outcome != (last.source, last.skipped, last.kept)
        )


class SourceInfo(BaseModel):
    name: str
    id_prefix: str
    location: str | None = Field(description="Null over HTTP, which reveals no server paths.")

    @field_serializer("location", when_used="json-unless-none")
    def _as_unicode(self, location: str) -> str:
        """A path may hold bytes that are not UTF-8."""
        return location.encode(errors="backslashreplace").decode()


class CollectionInfo(BaseModel):
    name: str
    format_version: int
    model: ModelId
    can_roll_back: bool
    items: int
    pictures: int
    texts: int
    videos: int
    recall_target: float
    indexes: dict[str, IndexDescription]
    sources: list[SourceInfo]
    fields: dict[str, FieldSummary]
    last_run: RunReport | None


def describe(catalogue: Catalogue) -> CollectionInfo:
    with catalogue.read() as db:
        count_parts = "SELECT count(*) FROM parts WHERE kind = ?"
        pictures, texts = (scalar(db, count_parts, kind) for kind in ("image", "text"))
        [[live, model]] = db.execute("SELECT id, model FROM generations WHERE state = 'live'")
        target, last_run = db.execute("SELECT recall_target, last_run FROM collection").fetchone()
        sources = db.execute("SELECT name, prefix, location FROM sources ORDER BY id").fetchall()
        return CollectionInfo(
            name=catalogue.name,
            format_version=scalar(db, "PRAGMA user_version"),
            model=ModelId.model_validate_json(model),
            can_roll_back=bool(scalar(db, "SELECT 1 FROM generations WHERE state = 'previous'")),
            items=scalar(db, "SELECT count(*) FROM items"),
            pictures=pictures,
            texts=texts,
            videos=scalar(db, f"{count_parts} AND position = 0", "video"),
            recall_target=target,
            indexes=index_descriptions(db, live),
            sources=[
                SourceInfo(name=name, id_prefix=prefix, location=os.fsdecode(place))
                for name, prefix, place in sources
            ],
            fields=summarise_fields(db),
            last_run=last_run and RunReport.model_validate_json(last_run),
        )
