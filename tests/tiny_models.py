"""Real open_clip models, small and with random weights, saved as local model folders."""

import json

from support import DIMENSION

_VISION = {"image_size": 32, "patch_size": 8, "layers": 2, "width": 64, "head_width": 32}
_TEXT = {"context_length": 32, "layers": 2, "width": 64, "heads": 2}


def write_clip_style(folder, seed=0):
    """Causal text, open_clip's own tokenizer, cropped pictures."""
    config = {"embed_dim": DIMENSION, "vision_cfg": _VISION, "text_cfg": _TEXT, "quick_gelu": True}
    return _write(folder, config, {}, seed)


def write_siglip_style(folder, seed=0):
    """Unmasked text read at its last position, a tokenizer file, squashed pictures."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    vocabulary = ["<pad>", "<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", None, [("<eos>", 1)])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    special = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "<pad>",
        "eos_token": "<eos>",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(special))
    text = _TEXT | {
        "vocab_size": len(vocabulary),
        "hf_tokenizer_name": "local",
        "tokenizer_kwargs": {"clean": "canonicalize"},
        "no_causal_mask": True,
        "pool_type": "last",
    }
    config = {"embed_dim": DIMENSION, "vision_cfg": _VISION, "text_cfg": text, "custom_text": True}
    preprocess = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}
    return _write(folder, config, preprocess, seed)


def _write(folder, config, preprocess, seed):
    import open_clip
    import torch
    from safetensors.torch import save_file

    folder.mkdir(parents=True, exist_ok=True)
    document = {"model_cfg": config, "preprocess_cfg": preprocess}
    (folder / "open_clip_config.json").write_text(json.dumps(document))
    torch.manual_seed(seed)
    model = open_clip.create_model(f"local-dir:{folder}", load_weights=False)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return folder
