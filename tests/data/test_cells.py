import numpy as np
import pytest

from mmda.counting import StretchContrast
from mmda.data import formats
from mmda.data.synthetic.cells import DOMAINS, render


def test_images_depend_only_on_the_seed_and_index():
    assert np.array_equal(render("S", 3)[0], render("S", 3)[0])
    assert not np.array_equal(render("S", 3)[0], render("S", 4)[0])


@pytest.mark.parametrize("domain", ["S", "T3"])
def test_counts_span_the_range_and_brightness_does_not_give_them_away(domain):
    images, counts = zip(*(render(domain, index) for index in range(200)), strict=True)
    low, high = DOMAINS[domain].counts
    assert low <= min(counts) < low + 3 and high - 3 < max(counts) <= high
    assert images[0][..., 0].any() == (domain != "S")
    for prepared in (images, [StretchContrast()(dict(img=image))["img"] for image in images]):
        assert np.corrcoef(counts, [image.mean() for image in prepared])[0, 1] ** 2 < 0.3


def test_the_written_tables_hold_the_papers_splits(cells):
    tables = [formats.read(cells / f"S/counts_{split}.csv") for split in ("train", "val", "test")]
    assert [len(table.records) for table in tables] == [11, 4, 5]
    assert [r.count for table in tables for r in table.records] == [render("S", i)[1] for i in range(20)]
