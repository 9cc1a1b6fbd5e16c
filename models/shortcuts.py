"""Work that a tower can skip, written into its torch modules before it is converted."""

from typing import Any

import torch
from open_clip.transformer import ResidualAttentionBlock, TextTransformer
from torch import Tensor, nn
from torch.nn import functional

from crosslens.models.identity import BackboneId

# Which tokens matter is a fact about the weights, so these are for the default model alone.
# docs/benchmarks.md has what they save and cost.
_MEASURED_WEIGHTS = "7a3dceb7a28f73e17d339c004c206319005b46c1302092994cf3d7a28d321778"
IDLE_POSITIONS = [0, 1, 2, 3, 4, 5, 7, 9]
"""The text tower reads these in its first block. After it they hardly depend on the text."""
MERGING_BLOCK, PATCHES_KEPT = 6, 148


def take_shortcuts(clip: Any, weights: BackboneId, calibration_texts: Tensor) -> None:
    is_measured = weights.fingerprint == _MEASURED_WEIGHTS
    if is_measured:
        clip.visual.trunk = MergingTrunk(clip.visual.trunk, MERGING_BLOCK, PATCHES_KEPT)
    if _reads_last_position(getattr(clip, "text", None)):
        skip_positions(clip.text, IDLE_POSITIONS if is_measured else [], calibration_texts)


def _reads_last_position(text: Any) -> bool:
    if not isinstance(text, TextTransformer) or text.pool_type != "last":
        return False
    blocks = text.transformer.resblocks
    unmasked = text.attn_mask is None and not text.use_pad_mask and text.cls_emb is None
    return unmasked and len(blocks) > 1 and type(blocks[-1]) is ResidualAttentionBlock


@torch.no_grad()
def skip_positions(text: Any, idle: list[int], calibration_texts: Tensor) -> None:
    """Idle positions leave after the first attention, and all but the last after the last.

    The others still attend to idle positions, so those get their mean keys and values.
    """
    blocks, states = text.transformer.resblocks, []
    hooks = [
        each.ln_1.register_forward_hook(lambda *call: states.append(call[2])) for each in blocks
    ]
    text(calibration_texts)
    for hook in hooks:
        hook.remove()
    means = [each[:, idle].mean(dim=0) for each in states]
    busy = [each for each in range(text.context_length) if each not in idle]
    if idle:
        blocks[0] = _PartialBlock(blocks[0], busy, means[0][:0])
        for number in range(1, len(blocks) - 1):
            blocks[number] = _PartialBlock(blocks[number], slice(None), means[number])
    blocks[-1] = _PartialBlock(blocks[-1], [-1], means[-1])


class _PartialBlock(nn.Module):
    """An open_clip block that also attends to `fixed` inputs, and passes on only `positions`."""

    def __init__(self, block: Any, positions: list[int] | slice, fixed: Tensor) -> None:
        super().__init__()
        self.block, self.positions = block, positions
        self.get_weight_dtype = block.get_weight_dtype  # open_clip asks its first block.
        _, self.fixed_keys, self.fixed_values = self._project(fixed[None])
        self.has_fixed = len(fixed) > 0

    def forward(self, tokens: Tensor, attn_mask: None = None) -> Tensor:
        block = self.block
        queries, keys, values = self._project(block.ln_1(tokens))
        if self.has_fixed:
            keys = torch.cat([keys, self.fixed_keys.expand(len(tokens), -1, -1, -1)], dim=2)
            values = torch.cat([values, self.fixed_values.expand(len(tokens), -1, -1, -1)], dim=2)
        attended = functional.scaled_dot_product_attention(
            queries[:, :, self.positions], keys, values
        )
        attended = block.attn.out_proj(attended.transpose(1, 2).flatten(2))
        kept = tokens[:, self.positions] + block.ls_1(attended)
        return kept + block.ls_2(block.mlp(block.ln_2(kept)))

    def _project(self, normed: Tensor) -> list[Tensor]:
        """Queries, keys and values, each (batch, heads, positions, head width)."""
        attention = self.block.attn
        projected = functional.linear(normed, attention.in_proj_weight, attention.in_proj_bias)
        heads = (attention.num_heads, attention.head_dim)
        return [each.unflatten(2, heads).transpose(1, 2) for each in projected.chunk(3, dim=2)]


class MergingTrunk(nn.Module):
    """A SigLIP picture tower from timm, which merges patches once, inside one block."""

    def __init__(self, trunk: Any, block: int, kept: int) -> None:
        super().__init__()
        self.trunk, self.block, self.kept = trunk, block, kept

    def forward(self, pixels: Tensor) -> Tensor:
        trunk, log_sizes = self.trunk, None
        tokens = trunk.patch_embed(pixels) + trunk.pos_embed
        for number, block in enumerate(trunk.blocks):
            tokens = tokens + block.attn(block.norm1(tokens), attn_mask=log_sizes)
            if number == self.block:
                tokens, sizes = merge_nearest(tokens, self.kept)
                log_sizes = sizes.log()[:, None, None]  # A merged token draws its parts' attention.
            tokens = tokens + block.mlp(block.norm2(tokens))
        return trunk.attn_pool(trunk.norm(tokens), attn_mask=log_sizes)


def merge_nearest(tokens: Tensor, kept: int) -> tuple[Tensor, Tensor]:
    """From (batch, n, width) to `kept` means, and how many tokens each stands for.

    The tokens nearest to an earlier one join their nearest survivor, after Token Merging (Bolya et
    al. 2023). Distance is Euclidean: by cosine, the few huge tokens would merge, at a high cost.
    """
    count, far = tokens.shape[1], 1e12
    squares = tokens.square().sum(dim=2)
    distances = squares[:, :, None] + squares[:, None] - 2 * tokens @ tokens.transpose(1, 2)
    novelty = (distances + far * torch.ones(count, count).triu()).amin(dim=2)
    survivors = novelty.topk(kept)[1]
    # Rounding must not make a survivor join its twin, and leave its own group empty.
    to_survivors = (distances - far * torch.eye(count)).gather(
        1, survivors[:, :, None].expand(-1, -1, count)
    )
    members = (to_survivors.argmin(dim=1, keepdim=True) == torch.arange(kept)[:, None]).float()
    sizes = members.sum(dim=2)
    return members @ tokens / sizes[:, :, None], sizes
