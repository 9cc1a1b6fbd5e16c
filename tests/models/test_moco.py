"""Instance discrimination, its augmentations and the probes, against plain loops and Pillow."""

import colorsys
import math
from collections import Counter, defaultdict
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter1d
from torch import nn

from crosslens.models import probes
from crosslens.models.training import augmentation
from crosslens.models.training.augmentation import augment
from crosslens.models.training.footage import CLIP_FRAMES, Clips, Footage
from crosslens.models.training.loop import Plan, train
from crosslens.models.training.moco import METHODS, Projected
from crosslens.models.training.options import MocoOptions
from made_videos import scene
from support import encoded, unit_vectors

ITEMS = torch.from_numpy(unit_vectors(23)) * 8
ALL = ("crop", "colour", "blur")


def clips_of(rows):
    return Clips(rows, torch.ones(len(rows), dtype=torch.long))


def noisy_views(items):
    """Eight dimensions are swamped, which an encoder has to learn to ignore."""
    spread = 5 * (torch.arange(64) < 8)
    return (clips_of(ITEMS[items] + spread * torch.randn(len(items), 64)) for _ in range(2))


def method(views=noisy_views, **options):
    chosen = MocoOptions(**options)
    encoder = nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32), nn.ReLU())
    return METHODS[chosen.negatives](
        Projected(encoder, 32, chosen.projection), views, len(ITEMS), chosen
    )


def run(folder, epochs, stop_after=None, **options):
    plan = Plan(
        epochs,
        4 * MocoOptions(**options).learning_rate,
        0,
        folder / "checkpoint",
        stop_after,
        cosine_decay=True,
    )
    return train(lambda: method(**options), plan, lambda *_: {})


def loss_by_hand(query, positive, negatives, tau=0.2):
    right = math.exp(float(query @ positive) / tau)
    return -math.log(right / (right + sum(math.exp(float(query @ k) / tau) for k in negatives)))


@torch.no_grad()
def test_the_same_batch_gives_simclrs_loss():
    first, second = ITEMS[:5], ITEMS[:5] + ITEMS[5:10]
    learner = method(lambda _: map(clips_of, (first, second)), negatives="batch")
    z = learner.query(clips_of(torch.cat([first, second])))
    expected = [
        loss_by_hand(z[i], z[(i + 5) % 10], [z[j] for j in range(10) if j % 5 != i % 5])
        for i in range(10)
    ]
    assert learner.losses(torch.arange(5))["infonce"] == pytest.approx(np.mean(expected), rel=1e-4)


@torch.no_grad()
def test_the_queue_holds_earlier_keys_and_an_items_own_are_no_negatives():
    learner = method(lambda items: map(clips_of, (ITEMS[items], ITEMS[items] + 1)), queue=6)
    earlier = []
    for items in torch.tensor([[0, 1, 2, 3], [4, 5, 6, 7], [7, 8, 9, 2]]):
        q = learner.query(clips_of(ITEMS[items]))
        k = deepcopy(learner.key).eval()(clips_of(ITEMS[items] + 1))
        expected = [
            loss_by_hand(q[n], k[n], [key for other, key in earlier[-6:] if other != item])
            for n, item in enumerate(items)
        ]
        assert learner.losses(items)["infonce"] == pytest.approx(np.mean(expected), abs=1e-4)
        learner.after_step()
        earlier += zip(items, k, strict=True)


def test_a_key_does_not_depend_on_its_batch_but_the_statistics_move():
    learner = method(lambda items: map(clips_of, (ITEMS[items], ITEMS[items]))).train()
    batches = torch.tensor([[0, 1, 2, 3], [0, 7, 8, 9]])
    keys = [deepcopy(learner).contrast(each, learner._views(each))[1][0] for each in batches]
    assert torch.allclose(*keys, atol=1e-6)
    learner.losses(batches[0])
    assert learner.key.encoder[1].running_mean.any()


def test_the_bank_gives_an_items_last_vector_as_its_positive():
    learner, items = method(negatives="bank"), torch.tensor([3, 4, 5, 6])
    before = learner.contrast(items, noisy_views(items))[0]
    assert torch.equal(learner.contrast(items, noisy_views(items))[1], before)


@pytest.mark.parametrize(
    ("negatives", "batch_size"),
    [("queue", 1), ("queue", 7), ("queue", 500), ("bank", 1), ("bank", 8), ("batch", 2)],
)
def test_any_batch_size_learns_to_match_views(tmp_path, negatives, batch_size):
    def matched(learner):
        torch.manual_seed(1)
        first, second = map(learner.query.eval(), noisy_views(torch.arange(23).repeat(8)))
        return ((first @ second[:23].T).argmax(dim=1) == torch.arange(23).repeat(8)).float().mean()

    options = {"negatives": negatives, "batch_size": batch_size}
    epochs = 2 * min(batch_size, 16) + 20
    untrained, trained = (run(tmp_path, count, **options)[0] for count in (0, epochs))
    assert matched(trained) > matched(untrained) + 0.3


@pytest.mark.parametrize("negatives", METHODS)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, negatives):
    options = {"negatives": negatives, "batch_size": 7, "queue": 10}
    unbroken, history = run(tmp_path / "a", 4, **options)
    run(tmp_path / "b", 4, stop_after=2, **options)
    resumed, resumed_history = run(tmp_path / "b", 4, **options)
    assert resumed_history == history
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_a_preset_sets_only_what_was_not_given():
    simclr = MocoOptions(preset="simclr", projection="linear")
    assert (simclr.negatives, simclr.projection) == ("batch", "linear")
    first = MocoOptions(preset="moco")
    assert (first.negatives, first.projection, "blur" in first.augment) == (
        "queue",
        "linear",
        False,
    )


@settings(max_examples=20)
@given(st.floats(0, 1), st.floats(0.3, 1), st.integers(16, 80))
def test_a_crop_is_pillows(place, share, side):
    picture = scene(0, (64, 64)).convert("F")
    start = place * (1 - share) * 64
    box = (start, 0, min(start + share * 64, 64), 64)
    expected = np.asarray(picture.resize((side, 64), Image.Resampling.BILINEAR, box))
    weights = augmentation._resampling(64, side, torch.tensor([place]), torch.tensor([share]))
    np.testing.assert_allclose(np.asarray(picture) @ weights[0].numpy().T, expected, atol=0.05)


def test_blur_is_gaussian_and_colour_keeps_its_meaning():
    row = np.random.default_rng(0).uniform(0, 255, 40)
    sharp, blurred = augmentation._blurring(40, torch.tensor([0, 1.5])).numpy() @ row
    np.testing.assert_allclose(sharp, row, atol=1e-3)
    np.testing.assert_allclose(blurred[8:-8], gaussian_filter1d(row, 1.5)[8:-8], atol=0.1)
    colour = torch.tensor([160.0, 100, 80]).view(1, 3, 1, 1).expand(3, 3, 2, 2)
    changes = torch.tensor([[1.5, 1, 1, 0], [1, 1, 0, 0], [1, 1, 1, math.pi]])
    bright, grey, turned = augmentation._recoloured(colour, *changes.T)[..., 0, 0].tolist()
    assert bright == pytest.approx([240, 150, 120], abs=0.01)
    assert grey == pytest.approx([0.299 * 160 + 0.587 * 100 + 0.114 * 80] * 3, abs=0.01)
    hues = [colorsys.rgb_to_hsv(*each)[0] for each in (bright, turned)]
    assert hues[1] - hues[0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("kinds", [ALL, *([each] for each in ALL)])
def test_a_clips_frames_change_alike_and_clips_differently(kinds):
    pixels = torch.tensor(np.array(scene(0, (240, 200)))).permute(2, 0, 1).expand(12, -1, -1, -1)
    generator = torch.Generator().manual_seed(0)
    views = augment(pixels, torch.tensor([3, *[1] * 9]), 128, kinds, generator=generator)
    assert views.shape == (12, 3, 128, 128) and views.min() >= 0 and views.max() < 255.01
    assert torch.allclose(views[0], views[2], atol=0.01)
    assert (views[3:] - views[0]).abs().max() > 3


def test_clips_are_consecutive_frames_from_anywhere_in_their_own_item(tmp_path):
    levels = [[0], [10, 20], [30, 40, 50, 60, 70]]
    frames = [[encoded(Image.new("L", (9, 5), level)) for level in item] for item in levels]
    footage = Footage(frames, 48, tmp_path)
    assert not list(tmp_path.iterdir())
    torch.manual_seed(0)
    clips = footage.random_clips(torch.arange(3).repeat(20), 32, ["crop"], 0.2)
    found = clips.frames.mean(dim=(1, 2, 3)).round().split(clips.lengths.tolist())
    assert {tuple(each.tolist()) for each in found} == {
        (0,),
        (10, 20),
        *(tuple(levels[2][n : n + CLIP_FRAMES]) for n in range(6 - CLIP_FRAMES)),
    }
    levels = footage.features(lambda frames: frames[:, :1, 0, 0].float(), np.array([2, 0, 2]))
    assert levels[:, 0].tolist() == [50, footage.frames[0, 0, 0, 0], 50]


def test_neighbours_vote_by_similarity():
    vectors, asked = unit_vectors(60, 1), unit_vectors(30, 2)
    labels = np.array(list("abc") * 20)

    def vote(vector):
        votes = defaultdict(float)
        for row in np.argsort(-vectors @ vector)[:20]:
            votes[labels[row]] += math.exp(vectors[row] @ vector / 0.07)
        return max(votes, key=votes.get)

    assert probes.nearest_neighbours(vectors, labels, asked).tolist() == list(map(vote, asked))


def test_the_linear_probe_finds_a_faint_direction_that_neighbours_miss():
    vectors = unit_vectors(400)[:, :12]
    labels = np.where(vectors[:, 0] > 0, "up", "down")
    vectors[:, 0] /= 1000
    arguments = vectors[:300], labels[:300], vectors[300:]
    assert (probes.linear_probe(*arguments) == labels[300:]).mean() > 0.9
    assert (probes.nearest_neighbours(*arguments) == labels[300:]).mean() < 0.7


@given(st.lists(st.sampled_from("abcde"), max_size=40), st.integers(0, 9))
def test_a_quarter_of_each_class_is_held_out_and_some_is_kept(names, seed):
    labels = np.array(names, str)
    held = Counter(labels[probes.held_out(labels, seed)].tolist())
    for name, count in Counter(names).items():
        assert held[name] == (math.ceil(count / 4) if count > 1 else 0)
