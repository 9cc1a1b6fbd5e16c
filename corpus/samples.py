"""Public-domain and CC0 pictures that ship inside scikit-image, with captions of our own."""

import shutil
from importlib.resources import files
from pathlib import Path

CAPTIONS = {
    "astronaut.png": "An astronaut in an orange suit smiles in front of a flag.",
    "brick.png": "A brick wall.",
    "camera.png": "A man films with a camera on a tripod.",
    "cell.png": "A single cell under a microscope.",
    "chelsea.png": "A tabby cat with green eyes.",
    "clock_motion.png": "A blurred wall clock.",
    "coffee.png": "A cup of espresso on a red saucer.",
    "coins.png": "Rows of ancient Greek coins.",
    "grass.png": "Grass seen from above.",
    "gravel.png": "Gravel on the ground.",
    "horse.png": "The black silhouette of a horse.",
    "hubble_deep_field.jpg": "Galaxies in deep space.",
    "ihc.png": "Stained tissue under a microscope.",
    "retina.jpg": "The retina of a human eye.",
    "rocket.jpg": "A rocket on its launch pad at dusk.",
    "text.png": "Handwritten equations on ruled paper.",
}


def sample_paths() -> list[Path]:
    return [Path(str(files("skimage") / "data" / name)) for name in CAPTIONS]


def write_samples(folder: Path) -> None:
    """Copy the pictures into `folder`, each with its caption in a sidecar. Overwrites nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in sample_paths():
        picture, sidecar = folder / path.name, folder / f"{path.stem}.txt"
        if not picture.exists() and not sidecar.exists():
            shutil.copyfile(path, picture)
            sidecar.write_text(CAPTIONS[path.name], encoding="utf-8")
