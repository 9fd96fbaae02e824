"""Tiles, their merging and the search for the scale, with a stand-in detector whose right answers are known."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmda.data.images.pictures import Picture
from mmda.data.tiles import Zooms, fitting_zoom
from mmda.deploy.detections import ScaledDetector
from mmda.deploy.found import confident, moved, overlaps
from mmda.deploy.scale import Evidence, ObjectScale
from mmda.deploy.tiled_detection import TiledDetector
from mmda.deploy.zoom_search import ZoomFinder
from mmda.errors import InputError
from mmda.ops import matching


class Blobs:
    """Finds white rectangles, also cut-off ones. With ``usual``, it is sure only of those with about that side."""

    def __init__(self, most_boxes=1000, usual=None):
        self.resize, self.most_boxes, self.usual, self.pixels = (
            dict(scale=(128, 128), keep_ratio=True),
            most_boxes,
            usual,
            0,
        )

    def unscaled(self, images):
        self.pixels += sum(image[..., 0].size for image in images)
        return [self._found(image) for image in images]

    def fitted(self, images):
        zooms = [fitting_zoom(image.shape[1::-1], self.resize) for image in images]
        return [
            moved(self.unscaled([Picture.of_array(i).whole(z)])[0], 1 / z) for i, z in zip(images, zooms, strict=True)
        ]

    def _found(self, image):
        x, y, w, h, _ = cv2.connectedComponentsWithStats((image[..., 0] > 127).astype(np.uint8))[2][1:].T
        scores = np.exp(-(np.log(np.sqrt(w * h) / self.usual) ** 2)) if self.usual else np.full(len(x), 0.9)
        return np.column_stack([x, y, x + w, y + h, scores, 0 * x])[: self.most_boxes]


def scene(size, boxes):
    rgb = np.zeros((size[1], size[0], 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        rgb[y1:y2, x1:x2] = 255
    return Picture.of_array(rgb, "scene.png")


def grid(size, side, seed=0):
    rng, pitch = np.random.default_rng(seed), 2 * side
    corners = [(x, y) for x in range(0, size[0] - pitch + 1, pitch) for y in range(0, size[1] - pitch + 1, pitch)]
    corners = np.array(corners) + rng.integers(side - 1, size=(len(corners), 2))
    return np.column_stack([corners, corners + side])


def assert_found_once(found, boxes, iou=0.99):
    matches = overlaps(found, np.column_stack([boxes, np.zeros((len(boxes), 2))]))[0] > iou
    assert len(found) == len(boxes) and (matches.sum(0) == 1).all()


@given(st.integers(60, 500), st.integers(60, 500), st.integers(4, 24), st.integers(0, 99))
def test_every_object_is_found_once_whatever_the_seams(width, height, side, seed):
    boxes = grid((width, height), side, seed)
    assert_found_once(TiledDetector(Blobs(), (128, 128), 32, 8)(scene((width, height), boxes), 1), boxes)


@pytest.mark.parametrize("large", [(100, 90, 170, 180), (60, 100, 420, 400), (30, 200, 560, 260)])
def test_an_object_larger_than_the_overlap_or_the_tile_is_found_whole(large):
    boxes = np.array([large, (10, 10, 22, 22), (500, 500, 512, 512)])
    assert_found_once(TiledDetector(Blobs(), (128, 128), 32, 8)(scene((600, 600), boxes), 1), boxes, iou=0.85)


@pytest.mark.parametrize("seed", range(3))
def test_objects_that_nearly_fill_a_tile_are_found_whole_by_a_model_that_knows_only_such(seed):
    boxes = grid((900, 700), 110, seed)
    found = TiledDetector.for_objects(Blobs(usual=80), 120, 8)(scene((900, 700), boxes), 1)
    assert_found_once(confident(found), boxes, iou=0.9)


def test_a_crowd_is_not_capped():
    boxes = grid((128, 128), 3)
    detector = ScaledDetector(Blobs(most_boxes=200), {}, None, 8)
    assert len(boxes) > 400
    assert_found_once(detector([scene((128, 128), boxes)])[0], boxes)


def trained(**changes):
    known = dict(pixel_zoom=1, field_side=128, object_side=12, largest=16, purity=0.95)
    return ObjectScale(Zooms([[128, 128, None]]), **known | changes).as_facts()


def test_mosaics_and_enlargements_of_one_size_are_told_apart(capsys):
    wide, fine = grid((384, 384), 12), 3 * grid((128, 128), 12)
    for order in ([wide, fine, wide], [fine, fine, wide]):
        found = ScaledDetector(Blobs(usual=12), trained(), None, 8)([scene((384, 384), boxes) for boxes in order])
        for boxes, truth in zip(found, order, strict=True):
            assert_found_once(boxes, truth, iou=0.9)
    assert "in tiles, at 1 times their size" in capsys.readouterr().err


def test_a_wider_field_at_another_magnification():
    boxes = 2 * grid((512, 512), 12)
    detector = ScaledDetector(Blobs(usual=12), trained(), None, 8)
    assert_found_once(detector([picture := scene((1024, 1024), boxes)])[0], boxes, iou=0.9)
    assert detector.zoom_for(picture, []) == 0.5


def test_a_magnification_between_two_factors_of_two_is_found():
    picture = scene((1024, 1024), grid((1024, 1024), 34))
    assert ScaledDetector(Blobs(usual=12), trained(), None, 8).zoom_for(picture, [picture]) == pytest.approx(
        12 / 34, 0.01
    )


def test_a_zoom_does_not_win_because_its_windows_hold_more_objects():
    """A window at the right zoom is drawn to the empty stripes, while a smaller zoom's shows the whole image."""
    rgb = scene((256, 256), grid((256, 72), 12)).whole() * np.uint8([1, 0, 0])
    rgb[128:, :, 1:] = 255 * (np.arange(256) // 8 % 2)[:, None]
    finder = ZoomFinder(Blobs(usual=12), ObjectScale(Zooms([[256, 256, 1]]), 1, 256, object_side=12, spread=0.6))
    assert finder.search([Picture.of_array(rgb)] * 8)[0] == 1


def test_a_network_of_a_fixed_size_gets_no_window_that_it_would_shrink(monkeypatch):
    network, sizes = Blobs(usual=12), []
    network.resize["keep_ratio"], find = False, network.unscaled
    monkeypatch.setattr(network, "unscaled", lambda images: sizes.extend(i.shape[:2] for i in images) or find(images))
    ZoomFinder(network, ObjectScale.from_facts(trained())).search([scene((360, 360), grid((360, 360), 22))])
    assert np.max(sizes) <= 128


def test_objects_that_a_window_cuts_keep_their_size():
    cut = Evidence(np.array([[0, 0, 5, 24, 0.9, 0], [40, 0, 64, 8, 0.9, 0], [30, 30, 54, 54, 0.9, 0]]), 128**2)
    assert cut.likeness(ObjectScale(object_side=24)) == 1 and cut.likeness(ObjectScale(object_side=12)) < 0.2


def test_the_one_small_part_of_a_slide_that_is_not_blank_gives_its_scale():
    boxes = 2 * grid((96, 96), 12) + 1500
    assert_found_once(
        ScaledDetector(Blobs(usual=12), trained(), None, 8)([slide := scene((3072, 3072), boxes)])[0], boxes, 0.9
    )
    assert ScaledDetector(Blobs(usual=12), trained(), None, 8).zoom_for(slide, [slide]) == 0.5


def test_a_lone_sparse_image_is_searched_once(monkeypatch):
    searches, search = [], ZoomFinder.search
    monkeypatch.setattr(ZoomFinder, "search", lambda *given: searches.append(given) or search(*given))
    boxes = grid((256, 256), 12)
    assert_found_once(ScaledDetector(Blobs(usual=12), trained(), None, 8)([scene((3000, 3000), boxes)])[0], boxes)
    assert len(searches) == 1


def test_frames_take_no_zoom_from_blank_ones_or_from_another_video():
    def frames(video, boxes, count=1):
        return [Picture.of_array(scene((512, 512), boxes).whole(), video, frame) for frame in range(count)]

    fine, wide = 2 * grid((256, 256), 12), grid((512, 512), 12)
    detector = ScaledDetector(Blobs(usual=12), trained(), None, 8)
    detector(frames("a.mp4", []))
    assert_found_once(confident(detector(frames("a.mp4", [], 9) + frames("a.mp4", fine))[-1]), fine, 0.9)
    assert_found_once(confident(detector(frames("b.mp4", wide))[0]), wide, 0.9)


def test_an_image_like_the_training_ones_costs_one_pass(capsys):
    ScaledDetector(network := Blobs(usual=12), trained(), None, 8)([scene((128, 100), grid((128, 100), 12))])
    assert network.pixels == 128 * 100 and not capsys.readouterr().err


def test_the_pixel_size_and_the_option_replace_the_search():
    picture = scene((128, 128), [])
    picture.pixel_size = 0.25
    assert ScaledDetector(Blobs(), trained(microns=0.5), None, 8).zoom_for(picture, []) == 0.5
    assert ScaledDetector(Blobs(), trained(microns=0.25), None, 8).zoom_for(picture, []) is None
    assert ScaledDetector(Blobs(), trained(microns=0.5), 3, 8).zoom_for(picture, []) == 3


def test_two_scales_that_fit_equally_are_refused(monkeypatch):
    detector = ScaledDetector(Blobs(usual=12), trained(), None, 8)
    sure, nothing = Evidence(np.array([[0, 0, 12, 12, 0.9, 0]] * 5), 128**2), Evidence(np.zeros((0, 6)), 128**2)
    monkeypatch.setattr(ZoomFinder, "probe", lambda _, pictures, zoom: sure if zoom in (1, 1 / 8) else nothing)
    with pytest.raises(InputError, match=r"cannot tell the scale.*--zoom"):
        detector([scene((1024, 1024), [])])


def test_an_empty_image_has_no_boxes_at_any_scale():
    assert ScaledDetector(Blobs(usual=12), trained(), None, 8)([scene((700, 500), [])])[0].shape == (0, 6)


@given(st.integers(0, 999), st.sampled_from([None, 1e-4, 0.3]))
def test_assigning_a_crowd_band_by_band_equals_the_dense_rule(seed, rescue):
    generator = torch.Generator().manual_seed(seed)
    centres = torch.cartesian_prod(torch.arange(0.0, 200, 4), torch.arange(0.0, 200, 4)).flip(1).double()
    priors = torch.cat([torch.cat([centres - half, centres + half], 1) for half in (6, 14, 60)])
    corners = torch.randint(190, (40, 2), generator=generator).double()
    truth = torch.cat([corners, corners + torch.randint(2, 50, (40, 2), generator=generator)], 1)
    truth = torch.cat([truth, truth.new_zeros(2, 4)])
    usable = torch.rand(len(priors), generator=generator) > 0.1
    dense = matching.assign(priors[None], usable[None], truth[None], positive=0.7, negative=0.3, rescue=rescue)
    assert torch.equal(matching._assign_nearby(priors, usable, truth, 0.7, 0.3, rescue), dense[0])
