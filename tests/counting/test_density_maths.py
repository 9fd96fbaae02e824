"""The density counter's equations, against slow references and on maps whose answer is known."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from mmda.counting.canvases import Part, density_of, pack_canvas
from mmda.counting.fitting import _familiarity, interval_factor
from mmda.counting.losses import part_losses
from mmda.counting.scaling import scale_of
from mmda.data.images.pictures import Picture
from mmda.density.familiarity import _distances, _fit, fit_familiarity, is_unfamiliar, novelty, window_descriptors
from mmda.density.intervals import intervals_of
from mmda.density.points import candidate_points, whole_counts
from mmda.density.scale import Scale, _probes
from mmda.density.tiling import tally_pictures
from mmda.deploy.counts import count_pictures
from mmda.errors import InputError


def test_the_losses_follow_their_equations():
    density, target = torch.rand(2, 2, 3, 4, dtype=torch.float64)
    target[:, 0] = -1
    counts = torch.tensor([0.0, 40], dtype=torch.float64)

    def huber(count, label):
        error = abs(count - label) / math.sqrt(label + 4)
        return math.sqrt(label + 4) * (error**2 / 6 if error < 3 else error - 1.5)

    by_count, by_position = part_losses(density, counts, target)
    seen, wanted = density[:, 1:].numpy(), target[:, 1:].numpy()
    assert by_count == pytest.approx(0.3 * sum(map(huber, seen.sum((1, 2)), [0, 40])))
    assert by_position == pytest.approx(np.sum(seen - wanted + wanted * np.log(wanted / seen)), abs=1e-5)
    assert part_losses(density, counts[1:], None) == pytest.approx((huber(density.sum().item(), 40), 0))


@given(st.lists(st.tuples(st.floats(-1, 65), st.floats(-1, 33), st.integers(0, 1)), max_size=9), st.floats(2, 12))
def test_each_point_adds_one_to_its_class_even_at_the_border(marks, sigma):
    rows = np.array(marks).reshape(-1, 3)
    density = density_of(rows[:, :2], rows[:, 2], 2, (64, 32), sigma)
    assert density.sum((1, 2)) == pytest.approx(np.bincount(rows[:, 2].astype(int), minlength=2), abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_labels_follow_their_pixels_onto_a_canvas(seed):
    parts = []
    for height, width in ((32, 48), (16, 32)):
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[4:8, 20:24] = 255
        parts.append(Part(pixels, np.ones(1), density_of(np.array([[22.0, 6]]), np.zeros(1), 1, (width, height), 2)))
    canvas, targets = pack_canvas(parts, np.random.default_rng(seed))
    for target in targets:
        x1, y1, x2, y2 = target["region"]
        assert canvas[::4, ::4, 0][y1:y2, x1:x2].argmax() == target["density"].argmax()


def test_points_are_found_where_they_were_even_if_they_overlap():
    points = np.array([[10.0, 9], [50.5, 30], [63, 30], [90, 61], [0.5, 50]])
    found = 4 * candidate_points(density_of(points, np.zeros(5), 1, (96, 64), 4)[0], (0, 0, 24, 16), 1)[:5, :2]
    assert np.linalg.norm(points[:, None] - found, axis=2).min(1).max() < 3


@given(st.lists(st.floats(0, 50), min_size=1, max_size=6))
def test_whole_counts_add_up_to_the_rounded_total(counts):
    whole = whole_counts(np.array(counts))
    assert whole.sum() == round(float(np.sum(counts))) and np.abs(whole - counts).max() < 1


def test_novelty_is_a_mahalanobis_distance():
    rng = np.random.default_rng(0)
    model, new = _fit(rng.normal(size=(8, 12)) * np.arange(12)), rng.normal(size=(5, 12))
    axes, residual = model["axes"], model["residual"]
    covariance = axes.T @ np.diag(model["variances"] - residual) @ axes + residual * np.eye(12)
    expected = [math.sqrt(x @ np.linalg.solve(covariance, x) / 12) for x in new - model["mean"]]
    assert _distances(new, model) == pytest.approx(expected)


def test_only_images_of_another_kind_are_unfamiliar():
    rng = np.random.default_rng(0)
    model = fit_familiarity(list(rng.normal(size=(10, 1, 30))))
    assert max(novelty(image, model) for image in rng.normal(size=(100, 1, 30))) < 1
    assert min(novelty(image, model) for image in rng.normal(3, size=(100, 1, 30))) > 1


def test_unlabelled_images_of_another_kind_do_not_become_familiar():
    rng = np.random.default_rng(0)
    labelled, alike, foreign = (list(rng.normal(mean, size=(20, 1, 30))) for mean in (0, 0, 5))
    model = _familiarity(labelled, alike + foreign)
    assert model == fit_familiarity(labelled + alike) and min(novelty(image, model) for image in foreign) > 1


def test_a_large_image_is_flagged_by_the_count_in_its_novel_part():
    rng = np.random.default_rng(0)
    model = fit_familiarity(list(rng.normal(size=(10, 1, 30))))
    windows = np.concatenate([rng.normal(size=(8, 30)), rng.normal(3, size=(2, 30))])
    assert is_unfamiliar(windows, np.full(10, 50), model)
    assert not is_unfamiliar(windows, np.array([50] * 8 + [0, 1]), model)


def test_the_windows_counts_add_up_in_the_order_of_their_descriptors():
    image = np.zeros((400, 1500, 3), np.uint8)
    image[:128, -128:] = dots(128, 128)
    (tally,) = tally_pictures([(Picture.of_array(image), 1)], dots_network)
    assert sum(tally.window_counts) == pytest.approx(tally.counts.sum()) == max(tally.window_counts)
    assert np.argmax(tally.window_counts) == tally.descriptors.sum(1).argmax()


def test_intervals_from_ten_normal_errors_hold_nine_in_ten():
    errors = np.random.default_rng(0).normal(size=(2000, 10))
    held = [2 * stats.norm.cdf(interval_factor(row)) - 1 for row in errors]
    assert np.mean(held) == pytest.approx(0.9, abs=0.01)


def test_intervals_grow_with_the_count_and_for_an_unfamiliar_image():
    fitted, counts = dict(factor=[0.5] * 3, typical=[3] * 3, most=[99] * 3), np.array([0.2, 99, 9900])
    usual, unfamiliar = (intervals_of(counts, fitted, flag) for flag in (False, True))
    assert usual[0, 0] == 0 and usual[1] == pytest.approx([94, 104]) and usual[2, 1] == pytest.approx(10398, abs=1)
    assert (np.diff(unfamiliar) > 2 * np.diff(usual)).all()


def info(side, count, marks=None, pixel_size=None):
    return dict(size=(side, side), gt_count=count, marks=marks, pixel_size=pixel_size)


def test_the_scale_keeps_objects_visible():
    def boxes(side):
        return np.array([[50, 50, 0, side], [900, 900, 0, side]])

    assert scale_of([info(256, 40)]).zoom == 1
    assert scale_of([info(3520, 40)]).zoom == 0.1
    assert scale_of([info(2800, 2500)]).zoom == 0.5
    assert [scale_of([info(3520, 2, boxes(side))]).zoom for side in (2, 12, 64, 800)] == [2, 1, 0.25, 0.1]


def test_counts_tell_a_finer_image_from_a_wider_one():
    wider, finer = (scale_of([info(200, 20), info(200, 24), info(600, count)]) for count in (200, 22))
    assert wider.zoom_for((600, 600)) == wider.zoom and finer.zoom_for((600, 600)) == pytest.approx(finer.zoom / 3)
    assert wider.zoom_for((900, 900)) is None
    assert scale_of([info(200, 20, pixel_size=0.5)]).zoom_for((900, 900), 0.25) == 0.5
    assert scale_of([info(200, 20, pixel_size=0.5)]).zoom_for((200, 200), 352.8) == 1


def test_boxes_overrule_counts_and_an_earlier_zoom():
    def boxed(side, count, box):
        return info(side, count, np.array([[50, 50, 0, box]]))

    assert not scale_of([boxed(256, 40, 20), boxed(1024, 40, 20)]).same_field
    assert scale_of([boxed(256, 4, 20), boxed(1024, 64, 80)]).same_field
    assert [scale_of([boxed(3520, 1, box)], earlier_zoom=0.125).zoom for box in (32, 100, 800)] == [0.5, 0.125, 0.125]


def dots_network(images):
    """Counts a 4 x 4 white square as one. Its features are the brightness and the strength of edges."""
    grey = torch.from_numpy(images[:, None, :, :, 0] / 255)
    edges = torch.from_numpy(np.abs(grey.numpy() - ndimage.uniform_filter(grey.numpy(), (1, 1, 3, 3))))
    density = torch.nn.functional.avg_pool2d(grey, 4, ceil_mode=True).numpy()
    features = torch.nn.functional.avg_pool2d(torch.cat([grey, 20 * edges], 1), 16, ceil_mode=True).numpy()
    return dict(count=density.sum((1, 2, 3)), density=density, features=features)


def dots(width, height, seed=0):
    cells = np.random.default_rng(seed).random((height // 16, width // 16)) < 0.5
    return np.kron(cells, np.pad(np.full((4, 4), 255), (4, 8))).astype(np.uint8)[..., None].repeat(3, 2)


@pytest.fixture(scope="module")
def facts():
    windows = [window_descriptors(dots_network(dots(128, 128, seed)[None])["features"][0]) for seed in range(20)]
    return dict(
        classes=["dot"],
        scale=Scale(1, 128, (128, 128))._asdict(),
        sigma=2,
        localises=True,
        intervals=dict(factor=[1, 1], typical=[32, 32], most=[40, 40]),
        familiarity=fit_familiarity(windows),
    )


def predicted(images, facts, zoom=None):
    return list(count_pictures(map(Picture.of_array, images), dots_network, facts, zoom=zoom, batch_size=3))


def test_tiles_add_up_and_each_object_gets_one_point(facts):
    images = [dots(128, 128), dots(2208, 1104), dots(128, 128, 1), dots(128, 128, 2)]
    for image, prediction in zip(images, predicted(images, facts), strict=True):
        rows, columns = np.nonzero(image[4::16, 4::16, 0])
        assert prediction.count == pytest.approx(len(rows)) == np.sum(prediction.count_map)
        assert {(x // 16, y // 16) for _, x, y in prediction.points} == {*zip(columns, rows, strict=True)}
        assert len(prediction.points) == len(rows) and not prediction.is_unfamiliar


def test_an_enlargement_is_counted_at_its_own_scale(facts, capsys):
    original, enlarged = predicted([dots(128, 128), dots(128, 128).repeat(3, 0).repeat(3, 1)], facts)
    assert enlarged.count == pytest.approx(original.count, rel=0.05) and "--zoom 0.333" in capsys.readouterr().err
    assert np.mean([point.x for point in enlarged.points]) > 2.5 * np.mean([point.x for point in original.points])


def test_the_probes_of_a_mostly_blank_image_lie_on_its_objects():
    pixels = np.zeros((1536, 1536, 3), np.uint8)
    pixels[1200:1500:10, 20:300] = 255
    assert _probes(Picture.of_array(pixels), 1) == ([(0, 1152, 384, 1536)], pytest.approx(1 / 16))


def test_a_scale_that_cannot_be_told_is_refused(facts):
    blind = dict(facts, familiarity=None)
    with pytest.raises(InputError, match="--zoom"):
        predicted([dots(512, 512)], blind)
    assert predicted([dots(512, 512)], blind, zoom=1)[0].count == pytest.approx(dots(512, 512)[..., 0].sum() / 16 / 255)
    assert predicted([np.zeros((512, 512, 3), np.uint8)], blind)[0].count == 0


def test_an_unfamiliar_image_is_flagged_and_its_interval_spans_both_scales(facts):
    (prediction,) = predicted([np.full((512, 512, 3), 255, np.uint8)], facts)
    assert prediction.is_unfamiliar and prediction.interval[0] <= 32**2 and prediction.interval[1] >= 128**2
