"""Turn a model's name into files on disk, and tell one set of weights from another."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crosslens.corpus.errors import ModelError
from crosslens.models.files import atomically
from crosslens.models.identity import BackboneId

CONFIG_FILE = "open_clip_config.json"
WEIGHT_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_SMALL_FILES = ["*.json", "*.model", "*.txt", "*.tiktoken"]


@dataclass(frozen=True)
class Weights:
    id: BackboneId
    folder: Path


def find_weights(name: str, cache: Path, revision: str | None = None) -> Weights:
    """Find a local folder, a hub id or an open_clip name. What is on disk needs no network."""
    name = name.removeprefix("open_clip:").removeprefix("hf-hub:").removeprefix("local-dir:")
    if (folder := Path(name).expanduser()).is_dir():
        folder, revision = folder.resolve(), None
        name = str(folder)
    elif name.startswith(("/", ".", "~")):
        raise ModelError(f"The model folder {name} does not exist.")
    else:
        folder = _cached_snapshot(name, revision) or _fetch(name, revision, cache)
        revision = folder.name
    return Weights(
        BackboneId(name=name, revision=revision, fingerprint=_fingerprint(folder, cache)), folder
    )


def copy_model_files(source: Path, destination: Path, *more: str) -> None:
    """The configuration, the tokenizer, and the files named."""
    destination.mkdir(exist_ok=True)
    small = [path for pattern in _SMALL_FILES for path in source.glob(pattern)]
    for path in (*small, *(source / name for name in more)):
        shutil.copyfile(path, destination / path.name)


def _weights_file(folder: Path) -> Path | None:
    named = (folder / name for name in WEIGHT_FILES)
    return next((path for path in (*named, *folder.glob("*.safetensors")) if path.is_file()), None)


def _fingerprint(folder: Path, cache: Path) -> str:
    weights = _weights_file(folder)
    if not weights or not (folder / CONFIG_FILE).is_file():
        raise ModelError(f"{folder} is not a model: it needs {CONFIG_FILE} and {WEIGHT_FILES[0]}.")
    try:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        preprocess = config.get("preprocess_cfg", {})
        behaviour = [
            bool(config["model_cfg"].get("quick_gelu")),
            preprocess.get("mean"),
            preprocess.get("std"),
            preprocess.get("interpolation", "bicubic"),
            preprocess.get("resize_mode", "shortest"),
        ]
    except (ValueError, KeyError, AttributeError):
        raise ModelError(f"{folder / CONFIG_FILE} is not an open_clip configuration.") from None
    return hashlib.sha256(json.dumps([_hash_once(weights, cache), behaviour]).encode()).hexdigest()


def _hash_once(path: Path, cache: Path) -> str:
    status = path.stat()
    state = f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    note = cache / "hashes" / hashlib.sha256(state.encode()).hexdigest()
    if not note.exists():
        with path.open("rb") as file, atomically(note) as scratch:
            scratch.write_text(hashlib.file_digest(file, "sha256").hexdigest())
    return note.read_text()


def _cached_snapshot(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if repository.count("/") != 1 or ":" in repository:
        return None
    try:
        config = try_to_load_from_cache(repository, CONFIG_FILE, revision=revision)
    except ValueError:
        return None
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _weights_file(folder) else None


def _fetch(name: str, revision: str | None, cache: Path) -> Path:
    import open_clip

    architecture, _, tag = name.replace(":", "/").partition("/")
    if not (tags := open_clip.list_pretrained_tags_by_model(architecture)):
        if "/" not in name:  # Most likely a mistyped folder, which is not the hub's business.
            raise ModelError(f"The model {name!r} is not a folder, an open_clip name or a hub id.")
        return _download(name, revision, WEIGHT_FILES)
    if tag not in tags and (tag or len(tags) > 1):
        raise ModelError(f"Name the weights as {architecture}/TAG, with one of: {', '.join(tags)}.")
    pretrained = open_clip.get_pretrained_cfg(architecture, tag or tags[0])
    repository, _, file = pretrained.get("hf_hub", "").rpartition("/")
    if not repository:
        raise ModelError(f"{name} is not on the Hugging Face hub; give a local folder instead.")
    if not file and (snapshot := _cached_snapshot(repository, revision)):
        return snapshot
    parent = cache / "named" / f"{architecture}-{tag}"
    if composed := next(parent.glob(revision or "[!.]*"), None):
        return composed
    snapshot = _download(repository, revision, (file,) if file else WEIGHT_FILES)
    if not file and (snapshot / CONFIG_FILE).exists():
        return snapshot
    model = open_clip.get_model_config(architecture)
    _compose(parent / snapshot.name, snapshot / file if file else snapshot, model, pretrained)
    return parent / snapshot.name


def _compose(folder: Path, found: Path, model: dict[str, Any], pretrained: dict[str, Any]) -> None:
    """Make a model folder for weights whose configuration only open_clip's registry has."""
    weights = found if found.is_file() else _weights_file(found)
    assert weights
    preprocess = {key: pretrained[key] for key in ("mean", "std", "interpolation", "resize_mode")}
    model = {**model, "quick_gelu": model.get("quick_gelu") or pretrained.get("quick_gelu", False)}
    with atomically(folder) as scratch:
        scratch.mkdir()
        if tokenizer := model["text_cfg"].get("hf_tokenizer_name"):
            for path in _download(tokenizer, None, ()).iterdir():
                if any(map(path.match, _SMALL_FILES)) and path.name != CONFIG_FILE:
                    (scratch / path.name).symlink_to(path)
        (scratch / WEIGHT_FILES[weights.suffix != ".safetensors"]).symlink_to(weights)
        config = {"model_cfg": model, "preprocess_cfg": preprocess}
        (scratch / CONFIG_FILE).write_text(json.dumps(config))


def _download(repository: str, revision: str | None, weight_files: tuple[str, ...]) -> Path:
    """Fetch the small files, and then the first of `weight_files` that the repository has."""
    from huggingface_hub import snapshot_download

    def fetch(patterns: list[str]) -> Path:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))

    try:
        folder = fetch(_SMALL_FILES)
        if not weight_files or any((fetch([file]) / file).exists() for file in weight_files):
            return folder
    except Exception as error:  # The hub client raises its HTTP library's errors too.
        raise ModelError(
            f"The model {repository!r} is not a folder or an open_clip name, and could not be "
            f"downloaded from the Hugging Face hub ({type(error).__name__})."
        ) from error
    raise ModelError(f"The hub repository {repository} holds no open_clip weights.")
