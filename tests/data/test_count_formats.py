import itertools
import shutil

import miniatures
import numpy as np
import pytest
from miniatures import save_image
from PIL import Image
from scipy.io import savemat

from mmda.data import formats
from mmda.data.formats import table
from mmda.errors import InputError
from mmda.registry import DATASETS


def counts(path, format=None, **options):
    annotations = formats.read(path, format, **options)
    annotations.raise_problems()
    return [record.objects for record in annotations.records]


def read_table(folder, text):
    (folder / "t.csv").write_bytes(text.encode())
    annotations = table.read(folder / "t.csv")
    return [
        (record.path.removeprefix(f"{folder}/"), record.count) for record in annotations.records
    ], annotations.problems


def test_tables_as_people_save_them(tmp_path):
    choices = dict(
        separator=[",", ";", "\t", ", "],
        newline=["\n", "\r\n", "\n\n", "\r"],
        start=["", "\ufeff", "Counts, made in May\n", "Plate 7;;\n,,\n", "Counts; May\n"],
        header=[None, ("image", "count"), ("IMAGE", "Count "), ("File name", "counts")],
        twelve=["12", "12.0", '"12"', "1.2e1"],
        slash="/\\",
        swapped=[False, True],
    )
    texts = [saved_table(*choice) for choice in itertools.product(*choices.values())]
    expected = [("día 1/a b.JPG", 12), ("细胞.png", 0)], []
    assert [text for text in texts if read_table(tmp_path, text) != expected] == []


def test_a_title_of_two_lines_is_skipped_above_a_header_and_named_without_one(tmp_path):
    title = "Counts, May\nScope, left\n"
    assert read_table(tmp_path, f"{title}image,count\na.jpg,3\n") == ([("a.jpg", 3)], [])
    assert "line 2: the count" in read_table(tmp_path, f"{title}a.jpg,3\n")[1][0]


def saved_table(separator, newline, start, header, twelve, slash, swapped):
    rows = [*([header] if header else []), (f"día 1{slash}a b.JPG", twelve), ("细胞.png", "0")]
    return start + newline.join(separator.join(row[::-1] if swapped else row) for row in rows) + newline


def test_other_columns_are_ignored_and_labels_may_be_real(tmp_path):
    assert read_table(tmp_path, "id;label;image;count\n1;x;a.png;-0,25\n") == ([("a.png", -0.25)], [])


def test_three_decimals_are_read_once_another_row_shows_the_decimal_sign(tmp_path):
    assert read_table(tmp_path, "a.png;1.234\nb.png;0.125\n") == ([("a.png", 1.234), ("b.png", 0.125)], [])
    assert "could be thousands" in read_table(tmp_path, "a.png;1.234\nb.png;980\n")[1][0]


def test_every_bad_row_is_named(tmp_path):
    rows, problems = read_table(
        tmp_path, 'image,count\na.png,\nb.png,many\nc.png,"1,234"\nd.png,1,5\n,3\ne.png,nan\nf.png,2'
    )
    assert rows == [("f.png", 2)]
    assert [problem.split(":")[0] for problem in problems] == [f"{tmp_path}/t.csv, line {n}" for n in range(2, 8)]


@pytest.mark.parametrize("text", ["", "a.png,1,2\n", "name,area,cells\na.png,1,2\n", "image,count,Count\na.png,1,2\n"])
def test_an_ambiguous_table_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="'count'"):
        read_table(tmp_path, text)


def test_ucsd_splits_by_clip_and_masks_the_region(tmp_path):
    miniatures.ucsd(tmp_path)
    assert counts(tmp_path, "ucsd", scene="vidd", clips=[3, 17]) == [3, 4, 17, 18]
    steps = [dict(type="mmda.LoadImage"), dict(type="mmda.MaskRoi")]
    image = DATASETS.build(dict(type="mmda.UnlabelledImages", path=tmp_path, format="ucsd", pipeline=steps))[0]
    assert not image["img"][:20].any() and image["img"][20:].any() and "gt_count" not in image


def test_leaf_datasets(tmp_path):
    miniatures.leaves(tmp_path)
    assert counts(tmp_path / "CVPPP2017_LCC_training/training", "cvppp") == [11, 14] * 3
    assert counts(tmp_path / "komatsuna", "komatsuna", plants=[1, 2, 4]) == [1, 1, 3]
    assert counts(tmp_path / "Release/Dataset", "msu_pid", plants=[1, 10]) == [1, 10]


def test_mall(tmp_path):
    savemat(tmp_path / "mall_gt.mat", dict(count=np.array([[29], [30], [35]], np.uint8)))
    for number in (1, 2, 3):
        save_image(tmp_path / f"frames/seq_{number:06}.jpg")
    assert counts(tmp_path, "mall", first=2) == [30, 35]


def test_dots(tmp_path):
    save_image(tmp_path / "001cell.png")
    dots = np.zeros((64, 96, 3), np.uint8)
    dots[[3, 3, 40], [7, 8, 90], 0] = 255
    Image.fromarray(dots).save(tmp_path / "001dots.png")
    assert counts(tmp_path, "dots") == [3]


def test_real_leaf_files(shared_data):
    assert counts(shared_data / "formats/komatsuna", "komatsuna") == [2, 6, 7]
    assert counts(shared_data / "formats", "cvppp", subsets=["cvppp"])[:3] == [7, 8, 6]


def test_real_ucsd_files(shared_data, tmp_path):
    root = shutil.copytree(shared_data / "formats/ucsd", tmp_path / "ucsd")
    (root / "vidf1_33_002_f200.png").rename(root / "vidf1_33_000_f200.png")  # The counts are those of clip 000.
    steps = [dict(type="mmda.LoadImage"), dict(type="mmda.MaskRoi")]
    dataset = dict(type="mmda.CountedImages", path=root, format="ucsd", options=dict(clips=[0]), pipeline=steps)
    frame = DATASETS.build(dataset)[0]
    assert frame["gt_count"] == 9 + 11
    assert frame["img"].any(2).mean() == pytest.approx(0.519, abs=0.002)
