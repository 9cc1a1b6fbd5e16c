"""The encoder's shortcuts, against plain loops and the unchanged arithmetic."""

import copy

import numpy as np
import openvino as ov
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

from crosslens.models.gelu import replace_gelus
from crosslens.models.settings import load_settings
from crosslens.models.shortcuts import MergingTrunk, merge_nearest, skip_positions
from crosslens.models.torch_runtime import load_clip
from crosslens.models.weights import find_weights


@pytest.mark.parametrize(("mode", "in_torch"), [("erf", "none"), ("tanh", "tanh")])
def test_the_polynomial_is_gelu(mode, in_torch):
    values = np.linspace(-100, 100, 20_001, dtype=np.float32)
    source = ov.opset13.parameter(values.shape, np.float32)
    replace_gelus(model := ov.Model([ov.opset13.gelu(source, mode)], [source]))
    assert "Gelu" not in {node.get_type_name() for node in model.get_ops()}
    found = ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values)[0]
    expected = torch.nn.functional.gelu(torch.from_numpy(values), approximate=in_torch)
    np.testing.assert_allclose(found, expected, atol=3e-4, rtol=0)


@given(seed=st.integers(0, 1000), kept=st.integers(1, 12))
def test_merging_equals_a_plain_loop(seed, kept):
    tokens = np.random.default_rng(seed).normal(size=(12, 5))

    def distance(a, b):
        return np.linalg.norm(tokens[a] - tokens[b])

    novelty = [min((distance(a, b) for b in range(a)), default=np.inf) for a in range(12)]
    groups = {survivor: [] for survivor in np.argsort(novelty)[::-1][:kept]}
    for each in range(12):
        groups[min(groups, key=lambda survivor: distance(each, survivor))].append(tokens[each])
    means, sizes = merge_nearest(torch.tensor(tokens[None], dtype=torch.float32), kept)
    assert sizes[0].tolist() == [len(group) for group in groups.values()]
    np.testing.assert_allclose(means[0], [np.mean(g, axis=0) for g in groups.values()], atol=1e-5)


def test_equal_tokens_leave_no_group_empty():
    means, sizes = merge_nearest(torch.ones(2, 9, 4), 6)
    assert sizes.min() == 1 and torch.equal(means, torch.ones(2, 6, 4))


@torch.no_grad()
def test_merging_only_equal_patches_changes_nothing():
    torch.manual_seed(0)
    shape = {"img_size": 48, "embed_dim": 32, "depth": 3, "num_heads": 2, "num_classes": 0}
    trunk = timm.create_model("vit_base_patch16_siglip_224", **shape).eval()
    trunk.pos_embed.zero_()
    pixels = torch.randn(2, 3, 48, 48)
    pixels[:, :, :32, :32] = 1  # Four of the nine patches.
    assert torch.allclose(MergingTrunk(trunk, 1, 6)(pixels), trunk(pixels), atol=1e-5)
    assert not torch.allclose(MergingTrunk(trunk, 1, 3)(pixels), trunk(pixels), atol=1e-5)


@pytest.mark.parametrize("idle", [[], [0, 1, 5]])
@torch.no_grad()
def test_skipping_positions_is_exact_for_the_text_that_gave_their_means(tiny_folder, idle):
    text = load_clip(find_weights(str(tiny_folder), load_settings().cache)).text
    text.transformer.resblocks.append(copy.deepcopy(text.transformer.resblocks[1]))
    tokens = torch.randint(200, (2, 32), generator=torch.Generator().manual_seed(0))
    expected = text(tokens)
    skip_positions(text, idle, tokens[:1])
    is_exact = torch.isclose(text(tokens), expected, atol=1e-5).all(dim=1)
    assert is_exact.tolist() == [True, not idle]
