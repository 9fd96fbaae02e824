"""The equations of the recommended methods."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmda.data.appearance import TargetPalette
from mmda.data.zoom import draw_zoom, zoomed_images
from mmda.ops import object_contrastive_loss, project_boxes
from mmda.ops.histograms import otsu_split
from mmda.ops.intervals import interval_factor
from mmda.ops.representatives import representatives
from mmda.ops.stability import box_masses, stability_score


@given(st.lists(st.integers(1, 50), min_size=2, max_size=12))
def test_otsus_split_leaves_the_least_variance_within_the_groups(counts):
    values = np.repeat(np.arange(len(counts)), counts)
    within = {
        t: sum(g.var() * len(g) for g in (values[values < t], values[values >= t])) for t in range(1, len(counts))
    }
    best = [t for t in within if within[t] <= min(within.values()) + 1e-9]
    assert min(best) <= otsu_split(torch.tensor(counts)) <= max(best)


def test_cmts_contrast_counts_the_students_other_objects():
    student, teacher = torch.nn.functional.normalize(torch.randn(2, 5, 4), dim=2)
    labels, expected = [0, 1, 0, 2, 0], 0
    for i, anchor in enumerate(student):
        others = [*zip(teacher, labels, strict=True), *((student[j], labels[j]) for j in range(5) if j != i)]
        total = sum((anchor @ other / 0.2).exp() for other, _ in others)
        shares = [(anchor @ other / 0.2).exp() / total for other, label in others if label == labels[i]]
        expected -= torch.stack(shares).log().mean() / 5
    torch.testing.assert_close(object_contrastive_loss(student, teacher, torch.tensor(labels), 0.2, True), expected)


def found(*rows):
    rows = torch.tensor(rows, dtype=torch.float32).view(-1, 6)
    return rows[:, :4], rows[:, 4], rows[:, 5].long()


def test_box_masses_by_hand():
    first = found([0, 0, 10, 10, 0.9, 0], [20, 0, 30, 10, 0.5, 0], [40, 0, 50, 10, 0.6, 1])
    second = found([0, 0, 10, 8, 0.7, 0], [20, 0, 30, 4, 0.5, 0], [40, 0, 50, 10, 0.6, 0])
    expected = [[0.49 * 0.8, 0], [(0.81 + 0.25 + 0.49 + 0.25 + 0.36) / 2, 0.36 / 2]]
    torch.testing.assert_close(box_masses(first, second, 2), torch.tensor(expected))


def test_neither_a_silent_nor_a_wild_detector_scores_well():
    objects = [[20 * i, 0, 20 * i + 10, 10, 0.9, 0] for i in range(10)]
    wild = [
        [[x1, y, x2, y + 10, 0.9, 0] for x1, _, x2, *_ in objects for y in ys] for ys in ((20, 40, 60), (30, 50, 70))
    ]
    views = dict(
        good=(objects, objects), timid=(objects[:1], objects[:1]), silent=([], []), wild=[objects + w for w in wild]
    )
    masses = {name: box_masses(found(*one), found(*other), 2) for name, (one, other) in views.items()}
    scores = {name: stability_score(mass, masses["good"][0]) for name, mass in masses.items()}
    assert scores == pytest.approx(dict(good=1, timid=3 / 12, silent=0, wild=3 / 9))


def test_a_flood_of_boxes_does_not_win_by_raising_the_number_of_objects():
    sound, flooding = torch.tensor([[100.0], [160]]), torch.tensor([[170.0], [345]])
    assert stability_score(sound, flooding[0]) > 1.02 * stability_score(flooding, flooding[0])


@pytest.mark.parametrize("known", [1, 5, 25])
def test_intervals_hold_nine_normal_errors_in_ten(known):
    errors = 3 * torch.randn(1500, known + 1)
    held = [row[0].abs() <= interval_factor(row[1:], 0.9) for row in errors]
    assert np.mean(held) == pytest.approx(0.9, abs=0.025)


def test_representatives_come_from_every_cluster():
    clusters = torch.tensor([0] * 30 + [1] * 5 + [2] * 3)
    points = 10 * torch.eye(3)[clusters] + 0.1 * torch.randn(38, 3)
    assert clusters[representatives(points, 3)].tolist() == [0, 1, 2]
    assert sorted(representatives(torch.zeros(4, 2), 4)) == [0, 1, 2, 3]


@given(st.integers(0, 999))
def test_a_zoom_moves_pixels_as_it_moves_boxes(seed):
    np.random.seed(seed)
    image, matrix = torch.zeros(1, 1, 60, 90), draw_zoom((0.5, 1.4), 60, 90)
    image[..., 22:38, 30:54] = 1
    rows, columns = (zoomed_images(image, [matrix])[0, 0] > 0.5).nonzero().T
    extent = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float()
    expected = project_boxes(torch.tensor([[30.0, 22, 54, 38]]), torch.from_numpy(matrix))[0]
    torch.testing.assert_close(extent, expected, rtol=0, atol=0.51)


def doubled(images):
    """The first image at twice its size, since a palette is taken from every second pixel."""
    return images[0].repeat_interleave(2, 1).repeat_interleave(2, 2)


@pytest.mark.parametrize(
    ("source", "target", "swapped"), [(0.35, 0.4, 0), (0.2, 0.45, 0), (0.03, 1, 1), (1, 0.1, 1), (0.4, 1, 0.5)]
)
def test_light_and_dark_swap_by_the_share_of_each_domain_that_has_a_dark_ground(source, target, swapped):
    np.random.seed(0)
    spot, step = F.pad(torch.full((4, 3, 2, 2), 100.0), [0, 6, 0, 6]), TargetPalette(prob=1)

    def drawn(share):
        return 120 + spot * torch.from_numpy(np.where(np.random.random(4) < share, 1, -1)).view(4, 1, 1, 1)

    swaps = []
    for _ in range(300):
        repainted = step.batch(images := drawn(source), drawn(target))
        swaps += (images[:, 0, 0, 0] > 120).ne(repainted[:, 0, 0, 0] > repainted[:, 0, -1, -1]).tolist()
    assert np.mean(swaps[100:]) == pytest.approx(swapped, abs=0.1 if swapped == 0.5 else 0.01)


@pytest.mark.parametrize("objects", [(60, 20, 120), (250, 240, 245)])
def test_repainting_maps_ground_to_ground_whichever_is_brighter(objects):
    def scene(ground, colour, place):
        image = torch.tensor(ground).float().view(1, 3, 1, 1).repeat(1, 1, 20, 20)
        image[..., place : place + 5, 3:9] = torch.tensor(colour).view(3, 1, 1)
        return image

    repainted = TargetPalette(prob=1).batch(
        scene((200, 170, 220), objects, 2), [doubled(scene((10, 10, 30), (90, 140, 200), 12))]
    )
    torch.testing.assert_close(repainted, scene((10, 10, 30), (90, 140, 200), 2), rtol=0, atol=0.05)


@pytest.mark.parametrize("level", [5.0, 240.0])
def test_a_blank_targets_palette_leaves_the_objects_visible(level):
    image = torch.full((1, 3, 16, 16), 20.0)
    image[..., :4, :4] = 200
    repainted = TargetPalette(prob=1).batch(image, torch.full_like(image, level))
    assert repainted.mean() == pytest.approx(level, abs=0.1) and repainted.std(correction=0) == pytest.approx(
        2, abs=0.1
    )
