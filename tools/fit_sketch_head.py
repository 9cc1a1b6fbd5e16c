"""Fit the sketch head that ships in `models/`, on Quick, Draw! and TU-Berlin (both CC BY 4.0).

python tools/fit_sketch_head.py QUICKDRAW_FOLDER TUBERLIN_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from crosslens.cli.progress import progress_bar
from crosslens.corpus.labelled import class_of, sketch_records
from crosslens.corpus.records import Findings
from crosslens.corpus.walk import walk
from crosslens.index.vector_cache import encode_records
from crosslens.models.backbone import load_backbone
from crosslens.models.loading import find_model
from crosslens.models.settings import DEFAULT_MODEL, load_settings
from crosslens.models.sketch_head import fit_sketch_head, shipped_name
from crosslens.models.training.lcale_recipe import class_prompts

# The classes that the published figures are measured on, under each of their spellings.
LEFT_OUT = {
    *("ant", "banana", "bench", "camel", "cat", "crab", "duck", "flower", "hammer", "horse"),
    *("jellyfish", "lobster", "penguin", "pistol", "ray", "scorpion", "shoe", "squirrel", "tank"),
    *("turtle", "sea turtle", "wine bottle"),
}


def main(quickdraw: Path, tuberlin: Path) -> None:
    settings = load_settings()
    backbone = load_backbone(
        find_model(settings.model or DEFAULT_MODEL, settings).backbone, settings
    )
    vectors, classes = [], []
    for folder in (quickdraw, tuberlin):
        records = sketch_records(list(walk(folder.resolve(), (), Findings())))
        kept = [record for record in records if class_of(record) not in LEFT_OUT]
        with progress_bar("sketches") as progress:
            entries = [each for each in encode_records(backbone, kept, progress) if not each.error]
        vectors.append(np.array([entry.contents[0].vector for entry in entries]))
        classes += [class_of(entry.record) for entry in entries]
    # Careful drawings are a tenth of the data, and would otherwise hardly move the centre.
    centre = (2 * vectors[0].mean(axis=0) + vectors[1].mean(axis=0)) / 3
    names = backbone.encode_texts(class_prompts(sorted(set(classes))))
    head = fit_sketch_head(np.concatenate(vectors), np.array(classes), centre, names)
    file = Path(__file__).parents[1] / "models" / shipped_name(backbone.id)
    save_file({name: each.astype(np.float16) for name, each in vars(head).items()}, file)
    print(f"Wrote {file.name} from {len(classes):,} sketches of {len(names)} classes.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
