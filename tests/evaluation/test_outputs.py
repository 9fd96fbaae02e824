"""Each format of ``predict`` and ``suggest``, read back by mmda and by others. The model's answers are made up."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import tifffile
import torch
import torchvision
from miniatures import REPO, save_image
from PIL import Image
from pycocotools.coco import COCO

from mmda.cli.main import main
from mmda.data import formats
from mmda.data.images import read_image
from mmda.data.matching import Detection
from mmda.deploy import predictor
from mmda.deploy.cuts import stored_cuts
from mmda.deploy.inputs import Inputs
from mmda.deploy.prediction import ClassCount, Point, Prediction
from mmda.errors import InputError

ODD = '=<b>"a", & {{x}} 细胞'
BOXES = [
    Detection("no", 0.9, (0, 2.25, 30.5, 40)),
    Detection(ODD, 0.4, (10, 12, 48, 64)),
    Detection("no", 0.5, (5, 5, 9, 9)),
]
POINTS = [Point("no", 3.25, 4), Point(ODD, 40, 50.5)]


class Scripted(predictor.Predictor):
    """Its kind is its folder's name. It finds nothing in ``empty.png``, and a counter finds that image unfamiliar."""

    def __init__(self, run, **_):
        self.kind, self.files, self.inputs = run.rpartition("/")[2], [], Inputs({}, None)
        self.task, self.classes = "detect" if self.kind == "boxes" else "count", ["no", ODD] * (self.kind != "totals")
        self.facts = dict(cuts={"no": 0.8, ODD: 0.3})

    def stream(self, items, on_error=None):
        for picture in map(self.picture, items):
            some = not picture.path.endswith("empty.png")
            blank = Prediction(picture.path, picture.size, frame=picture.frame)
            if self.kind == "boxes":
                found = sorted(BOXES * some, key=lambda box: -box.score)
                yield blank._replace(detections=found, cuts=stored_cuts(self.classes, self.facts))
            elif self.kind == "points":
                parts = dict.fromkeys(self.classes, ClassCount(1.0617 * some, (0, 2)))
                counted = dict(count=2.1234 * some, interval=(0, 4), by_class=parts, points=POINTS * some)
                yield blank._replace(**counted, is_unfamiliar=not some)
            else:
                yield blank._replace(count=137.4567)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predictor, "Predictor", Scripted)
    for kind in ("boxes", "points", "totals"):
        (tmp_path / kind).mkdir()
    for seed, name in enumerate(["=a b&c.jpg", "sub/images/é.png", "empty.png"]):
        save_image(tmp_path / "new" / name, seed=seed)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    torch.save(torchvision.models.resnet18().state_dict(), path := tmp_path_factory.mktemp("weights") / "r18.pth")
    return f"--pretrained={path}"


def command(line, *more):
    main([*line.split(), *more])


def read_back(path, **options):
    found = formats.read(path, **options)
    found.require_labels(boxes=False)
    return sorted(found.records, key=lambda record: record.objects)


def assert_same(objects, expected):
    assert [found[0] for found in objects] == [found[0] for found in expected]
    rows = [found.box if isinstance(found, Detection) else found[1:] for found in expected]
    np.testing.assert_allclose([found[1 : 1 + len(rows[0])] for found in objects], rows, atol=1e-3)


@pytest.mark.parametrize("format", ["coco", "yolo", "voc", "cvat", "label_studio", "labelme", "csv"])
def test_a_folder_in_each_format_comes_back_unchanged(format, tmp_path):
    command(f"predict boxes new --out out/ --format {format}")
    (tmp_path / "new").rename(tmp_path.with_name(f"{tmp_path.name} moved"))
    empty, *others = read_back(tmp_path / "out", min_score=0)
    assert not empty.boxes and len(others) == 2
    for record in others:
        assert_same(record.boxes, BOXES[:2])


@pytest.mark.parametrize(
    ("out", "flags", "boxes"),
    [
        ("x.json", "", 3),
        ("x.json", "--min-score auto", 2),
        ("x.json", "--min-score 0.6", 1),
        ("x.csv", "", 2),
        ("x.xml", "", 2),
        ("x.json", "--format Label-Studio", 2),
    ],
)
def test_a_file_follows_its_form_and_the_cut(out, flags, boxes, tmp_path):
    command(f"predict boxes new --out {out} {flags}")
    records = read_back(tmp_path / out, min_score=0)
    assert [len(record.boxes) for record in records] == [0, boxes, boxes]
    assert_same(records[1].boxes, sorted(BOXES[:boxes], key=lambda box: -box.score))


@pytest.mark.parametrize("flags", ["--out out/", "--out out/ --format cvat", "--out out/ --format label_studio"])
def test_a_counters_points_come_back_unchanged(flags, tmp_path):
    command(f"predict points new {flags} --points new/p.csv")
    for path in ("out", "new/p.csv"):
        empty, first, _ = read_back(tmp_path / path)
        assert not empty.points
        assert_same(first.points, POINTS)


def test_other_packages_read_the_same_boxes():
    sv = pytest.importorskip("supervision")
    for format in ("coco", "yolo", "voc"):
        command(f"predict boxes new --out {format}/ --format {format}")
    assert len(COCO("coco/annotations/instances_default.json").anns) == 4
    for dataset in (
        sv.DetectionDataset.from_coco("coco/images/default", "coco/annotations/instances_default.json"),
        sv.DetectionDataset.from_yolo("yolo/images/train", "yolo/labels/train", "yolo/data.yaml"),
        sv.DetectionDataset.from_pascal_voc("voc/JPEGImages", "voc/Annotations"),
    ):
        empty, found, _ = sorted(dataset.annotations.values(), key=len)
        rows = [(dataset.classes[label], *box) for label, box in zip(found.class_id, found.xyxy, strict=True)]
        assert not len(empty)
        assert_same(rows, BOXES[:2])


def test_label_studio_gets_an_interface_that_fits_its_tasks(tmp_path):
    command("predict boxes new --out out/ --format label_studio")
    control = ElementTree.parse("out/tasks.interface.xml").find("RectangleLabels")
    assert [label.get("value") for label in control] == ["no", ODD]
    task = json.loads((tmp_path / "out/tasks.json").read_text())[0]
    region = task["predictions"][0]["result"][0]
    assert (region["from_name"], region["to_name"]) == (control.get("name"), control.get("toName"))
    assert task["data"]["image"] == "/data/local-files/?d=images/%3Da%20b%26c.jpg"


def table(path):
    with open(path, encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert not any(cell.startswith(tuple("=+@")) for row in rows for cell in row)
    return rows


def test_tables_of_counts(capsys, tmp_path):
    command("predict points new --out x.csv")
    assert table("x.csv")[:3] == [
        ["image", "count", "no", f" {ODD}", "unfamiliar"],
        ["./=a b&c.jpg", "2.12", "1.06", "1.06", "false"],
        ["empty.png", "0.0", "0.0", "0.0", "true"],
    ]
    assert "1 image(s) are unlike" in capsys.readouterr().err and read_back(tmp_path / "x.csv")[1].count == 2.12
    command("predict points new --out x.json --intervals")
    assert json.loads((tmp_path / "x.json").read_text())[0].items() >= {"high": 4, "no low": 0}.items()
    command("predict totals new/empty.png --out x.csv")
    assert table("x.csv") == [["image", "count"], ["empty.png", "137.5"]]
    command("predict boxes new --out x.csv --format counts")
    assert table("x.csv")[1][1:] == ["2", "1", "1"] and "Found 2 no, 2 =" in capsys.readouterr().out


def test_drawings_mark_the_points_and_the_boxes_that_reach_their_cut(tmp_path):
    Image.new("RGB", (200, 200)).save(tmp_path / "black.png")
    command("predict points black.png --out x.csv --draw dots")
    assert np.asarray(Image.open("dots/black.png.jpg"))[50, 40, 0] > 150
    for flags, is_drawn in (("", True), ("--min-score 0.45", False)):
        command(f"predict boxes black.png --out x.json --draw drawn {flags}")
        assert (np.asarray(Image.open("drawn/black.png.jpg"))[62:65, 20:40].max() > 80) == is_drawn


def test_copies_are_upright_8_bit_images_with_names_of_their_own(tmp_path):
    turned = Image.Exif()
    turned[0x112] = 6
    Image.new("RGB", (64, 96)).save(save_image(tmp_path / "odd/a.png").with_name("a.jpg"), exif=turned)
    tifffile.imwrite(tmp_path / "odd/A.tif", np.arange(64 * 96, dtype=np.uint16).reshape(64, 96))
    command("predict boxes odd --out out/")
    copies = {path.name: Image.open(path) for path in (tmp_path / "out/images/train").glob("[!.]*")}
    assert sorted(copies) == ["A.png", "a_2.jpg", "a_3.png"]
    assert {(image.size, image.mode) for image in copies.values()} == {((96, 64), "RGB")}
    assert [len(record.boxes) for record in read_back(tmp_path / "out")] == [2, 2, 2]


def test_a_videos_frames_are_rows_of_a_table_and_images_of_a_dataset(tmp_path):
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 5, (96, 64))
    for shade in range(5):
        video.write(np.full((64, 96, 3), 50 * shade, np.uint8))
    video.release()
    command("predict totals clip.avi --out x.csv --every 2 --draw drawn")
    assert [row[:2] for row in table("x.csv")] == [["image", "frame"], *(["clip.avi", n] for n in "024")]
    assert (tmp_path / "drawn/clip.avi/frame_000004.jpg").is_file()
    command("predict boxes clip.avi --out out/ --every 2")
    shades = [np.asarray(Image.open(record.path)).mean() for record in read_back(tmp_path / "out")]
    assert shades == pytest.approx([0, 100, 200], abs=3)


def test_a_new_dataset_replaces_an_untouched_one_but_never_a_correction(tmp_path):
    command("predict boxes new --out out/")
    command("predict boxes new/sub --out out/")
    assert len(read_back(tmp_path / "out")) == 1
    (label := next(tmp_path.glob("out/labels/train/*.txt"))).write_text(corrected := "0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(SystemExit, match="would be mixed"):
        command("predict boxes new/empty.png --out out/")
    command("predict boxes new/empty.png --out out/ --overwrite")
    assert label.read_text() == corrected and len(read_back(tmp_path / "out")) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict boxes new --out x.xlsx", "writes no .xlsx"),
        ("predict boxes new --out x.json --format yolo", "writes a folder"),
        ("predict boxes new --out x.csv --format coco", r"writes a \.json"),
        ("predict boxes new --out new/labels/", "must be outside"),
        ("predict boxes new --out x.csv --points x.csv", "different files"),
        ("predict boxes new --out x.csv --intervals", "--intervals needs"),
        ("predict points new --out x/ --format yolo", "holds boxes"),
        ("predict points new --out x.csv --min-score 0.5", "for a detector"),
        ("predict totals new --out x.csv --points p.csv", "totals alone"),
        ("predict totals new --out x.xml", "boxes or points"),
        ("suggest new --out x.csv --k 4", "between 1 and 3"),
        ("suggest new --out x.csv --zoom 2", "needs --model"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_nothing(line, message, tmp_path):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(SystemExit, match=message):
        command(line)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("out", ["out/", "elsewhere/x.json", "elsewhere/x.csv", "out/ --format label_studio"])
def test_suggested_boxes_are_labels_as_they_stand(out, weights, tmp_path):
    command(f"suggest new --model boxes --k 2 --out {out}", weights)
    for record in (records := read_back(tmp_path / out.split()[0])):
        assert_same(record.boxes, BOXES[:2])
    assert len(records) == 2


@pytest.mark.parametrize(
    ("format", "export", "place"),
    [
        ("yolo", "coco", "corrected.json"),
        ("voc", "coco", "corrected.json"),
        ("labelme", "cvat", "annotations.xml"),
        ("yolo", "yolo", "export"),
    ],
)
def test_suggestions_never_override_corrections_that_are_saved_beside_them(format, export, place, weights, tmp_path):
    command(f"suggest new --model boxes --k 2 --out out/ --format {format}", weights)
    command(f"predict boxes new --out out/{place} --format {export}")
    with pytest.raises(InputError, match=f"several sets of labels: .*{place}"):
        read_back(tmp_path / "out")


def test_a_folder_can_be_written_again_in_another_format(tmp_path):
    for format in ("yolo", "coco", "voc", "labelme"):
        command(f"predict boxes new --out out/ --format {format}")
        assert formats.read(tmp_path / "out", min_score=0).format == format


def test_suggest_fills_in_points_but_never_a_count_and_skips_what_is_labelled(weights, tmp_path, capsys):
    command("suggest new --model points --k 2 --out first/", weights)
    assert_same(read_back(tmp_path / "first")[-1].points, POINTS)
    with pytest.raises(SystemExit, match="between 1 and 1"):
        command("suggest new --model totals --k 2 --out x.csv --exclude first", weights)
    command("suggest new --model totals --k 1 --out x.csv --exclude first", weights)
    assert [row[1:] for row in table("x.csv")] == [["count", "estimate"], ["", "137.5"]]
    assert "plain spread" in capsys.readouterr().out


def test_a_second_round_keeps_the_first_and_skips_its_converted_copies(weights, tmp_path):
    (tmp_path / "deep").mkdir()
    for index in range(4):
        pixels = np.random.default_rng(index).integers(4096, size=(3, 64, 48), dtype=np.uint16)
        tifffile.imwrite(f"deep/{index}.tif", pixels, imagej=True, metadata=dict(axes="CYX"))
    command("suggest deep --model boxes --k 2 --out first/", weights)
    with pytest.raises(SystemExit, match="holds other suggestions"):
        command("suggest deep --model boxes --k 2 --out first/ --exclude first", weights)
    command("suggest deep --model boxes --k 2 --out second/ --exclude first", weights)
    copies = sorted(tmp_path.glob("*/images/**/?.png"), key=lambda path: path.name)
    assert [path.stem for path in copies] == list("0123")
    again = read_image(copies[0], dict(channels=[3, 1], intensity_range=[0, 4095]))
    assert np.array_equal(again, Image.open(copies[0]))


def test_predict_needs_no_slow_import_and_refuses_a_mistyped_path_first():
    code = f"""
import sys
sys.path.insert(0, {str(REPO)!r})
from mmda.cli.main import main
for words in ("boxes nwe", "bxoes new"):
    try:
        main(["predict", *words.split(), "--out", "x.json"])
    except SystemExit as refusal:
        assert "does not exist" in str(refusal) and "numpy" not in sys.modules
import mmda.api.predict
assert not sys.modules.keys() & {{"torch", "mmengine", "matplotlib", "scipy"}}
"""
    subprocess.run([sys.executable, "-c", code], check=True)
