import json
import shutil

import miniatures
import pytest
from miniatures import save_image

from mmda.data import formats
from mmda.errors import InputError
from mmda.registry import DATASETS

OBJECTS = {
    "día 1.JPG": [("cat", 12, 8, 48, 40), ("no", 0, 16, 96, 64)],
    "细胞.png": [],
    "c.jpeg": [("cat", 24, 0, 36, 8)],
}
WRITERS = dict(
    coco=miniatures.coco, yolo=miniatures.yolo, voc=miniatures.voc, kitti=miniatures.kitti, bdd100k=miniatures.bdd
)


def boxes(annotations):
    annotations.raise_problems()
    return {
        record.path.split("/")[-1]: [(box.name, *(round(value, 2) for value in box[1:5])) for box in record.boxes]
        for record in annotations.records
    }


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("format", WRITERS)
def test_every_format_gives_the_same_boxes(tmp_path, format, windows):
    path = WRITERS[format](tmp_path, OBJECTS)
    if windows:
        for file in [file for file in tmp_path.rglob("*.*") if file.suffix in (".json", ".txt", ".xml", ".yaml")]:
            text = file.read_text().replace("images/", "images\\\\" if file.suffix == ".json" else "images\\")
            file.write_bytes(("\ufeff" + text + "\n\n").replace("\n", "\r\n").encode())
        for folder in [folder for folder in tmp_path.rglob("*") if folder.is_dir()]:
            for hidden in ("._c.jpeg", "._c.xml", "._c.txt", "Thumbs.db"):
                (folder / hidden).write_bytes(b"\0\5\26\7")
    annotations = formats.read(path)
    assert annotations.format == format
    assert boxes(annotations) == OBJECTS


@pytest.mark.parametrize("format", WRITERS)
def test_zero_area_and_repeated_boxes_are_left_out_and_counted(tmp_path, format):
    objects = {"a.png": [("cat", 12, 8, 48, 40), ("cat", 12, 8, 48, 40), ("cat", 24, 8, 24, 8)]}
    annotations = formats.read(WRITERS[format](tmp_path, objects))
    assert boxes(annotations) == {"a.png": [("cat", 12, 8, 48, 40)]}
    assert {"left out 1 zero-area box(es)", "left out 1 duplicate box(es)"} <= set(annotations.notes)


def test_all_problems_come_in_one_pass(tmp_path):
    path = miniatures.coco(tmp_path, {f"{name}.jpg": [("cat", 1, 1, 9, 9)] for name in "abcde"})
    content = json.loads(path.read_text())
    (tmp_path / "images/a.jpg").unlink()
    (tmp_path / "images/b.jpg").write_bytes((tmp_path / "images/b.jpg").read_bytes()[:-200])
    content["images"][2]["width"] = 600
    content["images"].append(dict(content["images"][3], id=9))
    content["annotations"][3]["bbox"][2] = -3
    content["annotations"][4]["category_id"] = 7
    del content["annotations"][0]["bbox"]
    path.write_text(json.dumps(content))
    problems = "\n".join(formats.read(path).problems)
    causes = [
        "a.jpg: no such image",
        "b.jpg: unreadable image (image file is truncated",
        "c.jpg: the labels give its size",
    ]
    causes += ["d.jpg: duplicate", "negative or undefined", "unknown category_id 7", "annotation 1: 'bbox' is missing"]
    assert [cause for cause in causes if cause not in problems] == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 48 32 20 10", "looks like pixels"),
        ("0 .1 .1 .5 .1 20 20 .1 .5", "looks like pixels"),
        ("5 .5 .5 .1 .1", "not in 'names'"),
        ("0 .5 .5", "4 numbers"),
    ],
)
def test_bad_yolo_lines_are_named(tmp_path, line, cause):
    path = miniatures.yolo(tmp_path, OBJECTS)
    (tmp_path / "labels/train/c.txt").write_text(f"\n{line}\n")
    (problem,) = formats.read(path).problems
    assert "c.txt, line 2" in problem and cause in problem


@pytest.mark.parametrize("train", ["train", "training"])
@pytest.mark.parametrize("val", ["val", "valid", "validation", "test"])
def test_yolo_split_folders_are_read_apart(tmp_path, train, val):
    for folder in (train, val):
        save_image(tmp_path / folder / "images/a.png")
        (tmp_path / folder / "labels").mkdir()
        (tmp_path / folder / "labels/a.txt").write_text("0 .5 .5 .2 .2\n")
    for split, folder in dict(train=train, val=val).items():
        assert list(formats.read(tmp_path, split=split).headers) == [str(tmp_path / folder / "images/a.png")]


def test_yolo_splits_outlines_and_roboflow_paths(tmp_path):
    miniatures.yolo(tmp_path, OBJECTS)
    save_image(tmp_path / "valid/images/v.png")
    (tmp_path / "valid/labels").mkdir()
    (tmp_path / "valid/labels/v.txt").write_text("1 0.25 0.5 0.5 0.25 0.75 1")
    (tmp_path / "data.yaml").write_text("train: images/train\nval: ../valid/images\nnames:\n  0: cat\n  1: no\n")
    assert boxes(formats.read(tmp_path, split="val")) == {"v.png": [("no", 24, 16, 72, 64)]}


def test_voc_with_float_corners_no_size_and_split_lists(tmp_path):
    miniatures.voc(tmp_path, OBJECTS, train=["细胞"], val=["c"], trainval=["细胞", "c"])
    edit(tmp_path / "Annotations/c.xml", "<size><width>96</width><height>64</height></size>", "")
    edit(tmp_path / "Annotations/c.xml", "<xmax>36<", "<xmax> 36.5 <")
    assert boxes(formats.read(tmp_path, split="val")) == {"c.jpeg": [("cat", 24, 0, 36.5, 8)]}
    assert boxes(formats.read(tmp_path)) == {"细胞.png": []}


@pytest.mark.parametrize("text", ["", "{", "[1]", "{}", '{"images": [1], "categories": [[]], "annotations": [null]}'])
def test_other_json_is_refused_plainly(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=r"a\.json"):
        formats.read(tmp_path / "a.json").raise_problems()


@pytest.mark.parametrize("folder", ["train2017", "images", "images/train2017"])
def test_cocos_usual_layouts(tmp_path, folder):
    path = miniatures.coco(tmp_path, OBJECTS, "annotations/instances_train2017.json", folder)
    path.write_text(path.read_text().replace(f'"{folder}/', '"'))
    assert boxes(formats.read(path)) == OBJECTS


def test_class_names_are_trimmed_and_must_exist(tmp_path):
    path = miniatures.coco(tmp_path, OBJECTS)
    edit(path, '"cat"', '" cat "')
    assert boxes(formats.read(path)) == OBJECTS
    edit(path, '"no"', "null")
    assert "category 2: a class has no name" in formats.read(path).problems[0]


def test_classes_match_by_name_and_none_is_dropped_silently(tmp_path):
    path = miniatures.coco(tmp_path, OBJECTS)

    def labels(**options):
        dataset = DATASETS.build(dict(type="mmda.BoxedImages", path=path, **options))
        return dataset.metainfo["classes"], [box["bbox_label"] for box in dataset.get_data_info(0)["instances"]]

    assert labels() == (("cat", "no"), [0, 1])
    assert labels(classes=["dog", "NO", "Cat"]) == (("dog", "NO", "Cat"), [2, 1])
    assert labels(classes=["dog", "cat"], class_map=dict(no="dog")) == (("dog", "cat"), [1, 0])
    assert labels(class_map=dict(cat=None)) == (("no",), [0])
    assert labels(classes=["cat"], class_map={"*": None}) == (("cat",), [0])
    with pytest.raises(InputError, match=r"1 box.* the class 'no', which is not among"):
        labels(classes=["cat"])


def test_real_blood_boxes_agree_through_coco_yolo_and_voc(shared_data, tmp_path):
    coco = boxes(formats.read(shared_data / "blood/bccd/test.json"))
    miniatures.voc(tmp_path, coco, size=(320, 240))
    shutil.copytree(shared_data / "blood/bccd/images/test", tmp_path / "JPEGImages", dirs_exist_ok=True)
    for other in (formats.read(shared_data / "blood/bccd/data.yaml", split="val"), formats.read(tmp_path)):
        assert boxes(other).keys() == coco.keys()
        for name, rows in boxes(other).items():
            assert sum(rows, ()) == pytest.approx(sum(coco[name], ()), abs=0.11)


def test_real_voc_kitti_and_bdd_files(shared_data):
    voc = formats.read(shared_data / "formats/voc")
    assert (len(voc.records), voc.problems, voc.notes) == (4, [], ["left out 2 zero-area box(es)"])
    kitti = formats.read(shared_data / "formats/kitti")
    assert kitti.records[1].boxes[1][:5] == ("Car", 387.63, 181.54, 423.81, 203.12)
    bdd = formats.read(shared_data / "formats/bdd100k/example_ignore_annotation.json")
    assert bdd.records[0].boxes[1][:3] == ("person", pytest.approx(68.05, abs=0.01), pytest.approx(301.77, abs=0.01))
