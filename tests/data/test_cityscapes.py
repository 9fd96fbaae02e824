import shutil

import numpy as np
from PIL import Image

from mmda.data import formats
from mmda.data.annotations import Box


def test_boxes_are_visible_extents_and_groups_are_ignored(cityscapes):
    annotations = formats.read(cityscapes / "leftImg8bit_foggy/val", "cityscapes", pattern="*_0.02.png")
    assert len(annotations.records) == 3 and not annotations.problems
    assert set(annotations.records[0].boxes) == {
        Box("car", 20, 10, 70, 40),
        Box("person", 80, 5, 95, 50),
        Box("person", 0, 50, 30, 60, ignore=True),
    }


def test_every_missing_mask_is_named(cityscapes, tmp_path):
    root = shutil.copytree(cityscapes, tmp_path / "city")
    masks = sorted(root.glob("gtFine/train/*/*"))[:2]
    for mask in masks:
        mask.unlink()
    problems = formats.read(root / "leftImg8bit/train", "cityscapes").problems
    assert [problem.split(":")[0] for problem in problems] == list(map(str, masks))


def test_a_real_mask(shared_data, tmp_path):
    (mask,) = (shared_data / "formats/cityscapes").glob("*instanceIds.png")
    for folder in ("gtFine", "leftImg8bit"):
        (tmp_path / folder / "val/frankfurt").mkdir(parents=True)
    shutil.copy(mask, tmp_path / "gtFine/val/frankfurt")
    ids = np.asarray(Image.open(mask))
    image = tmp_path / "leftImg8bit/val/frankfurt" / mask.name.replace("gtFine_instanceIds", "leftImg8bit")
    Image.new("RGB", ids.shape[::-1]).save(image)
    expected = set()
    for value in np.unique(ids[ids >= 24000]):
        y, x = np.nonzero(ids == value)
        expected.add(Box({24: "person", 26: "car"}[value // 1000], x.min(), y.min(), x.max() + 1, y.max() + 1))
    assert expected and set(formats.read(tmp_path / "leftImg8bit/val", "cityscapes").records[0].boxes) == expected
