"""Queries that belong to no corpus: everyday searches, scribbles and sample pictures.

They tune an index whose corpus has no captions, and show what an unrelated query scores.
"""

import logging
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save_file

from crosslens.corpus.samples import sample_paths
from crosslens.models.arrays import Modality, Vectors
from crosslens.models.backbone import Backbone
from crosslens.models.files import atomically

log = logging.getLogger(__name__)

SCRIBBLE_COUNT = 96


@dataclass(frozen=True)
class GenericVectors:
    texts: Vectors
    scribbles: Vectors
    pictures: Vectors

    @cached_property
    def means(self) -> dict[Modality, Vectors]:
        """What all inputs of a kind have in common."""
        return {"text": self.texts.mean(axis=0), "image": self.pictures.mean(axis=0)}

    @cached_property
    def scores(self) -> Vectors:
        """Of each picture for each text: nearly all are unrelated."""
        return np.vecdot(self.pictures[:, None], self.texts)


def generic_texts() -> list[str]:
    return (files("crosslens.models") / "generic_queries.txt").read_text("utf-8").splitlines()


def generic_vectors(backbone: Backbone) -> GenericVectors:
    """The backbone's vectors for them, computed once and cached."""
    file = backbone.folder / "generic-2.safetensors"
    if not file.exists():
        from crosslens.corpus.sketches import scribbles

        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{file}.lock"):
            if not file.exists():
                log.info("Calibrating %s. This takes under a minute, once.", backbone.id.name)
                vectors = {
                    "texts": backbone.encode_texts(generic_texts()),
                    "scribbles": backbone.encode_pictures(scribbles(SCRIBBLE_COUNT)),
                    "pictures": backbone.encode_pictures(
                        [backbone.decode(path.read_bytes()).pixels for path in sample_paths()]
                    ),
                }
                with atomically(file) as scratch:
                    save_file(vectors, scratch)
    return GenericVectors(**load_file(file))
