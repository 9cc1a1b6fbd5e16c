"""Search pictures by words, by picture or by drawing.

from crosslens import Collection

photos = Collection("photos.crosslens", create=True)
photos.index("~/Pictures")
photos.search(text="a dog on a beach")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosslens.corpus.errors import CrosslensError as CrosslensError
    from crosslens.corpus.errors import InputError as InputError
    from crosslens.corpus.errors import ModelError as ModelError
    from crosslens.corpus.errors import NotFoundError as NotFoundError
    from crosslens.corpus.errors import StorageError as StorageError
    from crosslens.evaluation import evaluate as evaluate
    from crosslens.evaluation import probe as probe
    from crosslens.index.collection import Collection as Collection
    from crosslens.index.query import Query as Query
    from crosslens.service.app import create_app as create_app
    from crosslens.training.lcale import train_lcale as train_lcale
    from crosslens.training.moco import train_moco as train_moco
    from crosslens.training.srcl import train_srcl as train_srcl

# Imported on first use, so that `crosslens --help` does not wait for FAISS and FastAPI.
_MODULES = {
    "Collection": "index.collection",
    "Query": "index.query",
    "evaluate": "evaluation",
    "probe": "evaluation",
    "train_lcale": "training.lcale",
    "train_moco": "training.moco",
    "train_srcl": "training.srcl",
    "create_app": "service.app",
    "CrosslensError": "corpus.errors",
    "InputError": "corpus.errors",
    "ModelError": "corpus.errors",
    "NotFoundError": "corpus.errors",
    "StorageError": "corpus.errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'crosslens' has no attribute {name!r}")
    return getattr(import_module(f"crosslens.{_MODULES[name]}"), name)
