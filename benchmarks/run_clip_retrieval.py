"""clip-retrieval's own commands, on our default weights and on loopback only.

Run it with the Python of a separate environment, since clip-retrieval's pins clash with ours.
"""

import os

os.environ.update(WANDB_MODE="disabled", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")

import flask
import open_clip
from clip_retrieval.cli import main
from huggingface_hub import try_to_load_from_cache

CHECKPOINT = try_to_load_from_cache("timm/ViT-B-16-SigLIP2", "open_clip_model.safetensors")
create, serve = open_clip.create_model_and_transforms, flask.Flask.run

open_clip.get_tokenizer = lambda name: open_clip.tokenizer.HFTokenizer(
    CHECKPOINT.rpartition("/")[0], context_length=64, clean="canonicalize"
)
open_clip.create_model_and_transforms = lambda name, pretrained, **options: create(
    name,
    pretrained=CHECKPOINT,
    image_mean=(0.5,) * 3,
    image_std=(0.5,) * 3,
    image_resize_mode="squash",
    **options,
)
flask.Flask.run = lambda app, host, **options: serve(app, host="127.0.0.1", **options)

if __name__ == "__main__":
    main()
