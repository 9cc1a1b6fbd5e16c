"""What the catalogue records of each FAISS index."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from crosslens.index.catalogue import Connection


class IndexDescription(BaseModel, frozen=True):
    method: Literal["exact", "ivf"]
    factory: str = Field(description="The FAISS index_factory string.")
    vectors: int
    lists_searched: int = 0
    rescored: int = 0
    recall: dict[str, float] = Field({}, description="Measured recall@10 for each kind of query.")
    recall_target: float = 1
    tuned_at: int = Field(0, description="How many vectors it held when it was built and tuned.")
    last_part: int = Field(0, description="Parts with higher ids are not in it.")
    last_removal: int = Field(0, description="Its place in the catalogue's log of removed parts.")
    file: str = ""
    checksums: tuple[int, ...] = ()

    def paths(self, folder: Path) -> tuple[Path, Path]:
        return folder / f"{self.file}.faiss", folder / f"{self.file}.parts"


def index_descriptions(db: Connection, generation: int) -> dict[str, IndexDescription]:
    rows = db.execute("SELECT kind, description FROM indexes WHERE generation = ?", [generation])
    return {kind: IndexDescription.model_validate_json(text) for kind, text in rows}
