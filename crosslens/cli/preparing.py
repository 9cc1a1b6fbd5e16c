"""Commands for before there is a collection."""

from argparse import Namespace

from crosslens.cli.output import counted, show
from crosslens.corpus.samples import CAPTIONS, write_samples
from crosslens.models.loading import find_model, load_model
from crosslens.models.settings import DEFAULT_MODEL, load_settings


def download(options: Namespace) -> None:
    settings = load_settings(model=options.model, runtime=options.runtime)
    model = load_model(find_model(settings.model or DEFAULT_MODEL, settings), settings)
    show(f"{model.id} is ready in {model.backbone.folder}.")
    for tower, check in model.backbone.precision.items():
        show(f"The {tower} tower is {check['precision']}; cosine to torch {check['cosine']:.4f}.")


def samples(options: Namespace) -> None:
    write_samples(options.folder)
    show(f"Wrote {counted(len(CAPTIONS), 'picture')} to {options.folder}.")
