"""``python -m mmda``, on a user's own folders."""

import csv
import html
import json
import shutil

import miniatures
import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
from miniatures import save_image
from mmdet.apis import DetInferencer
from PIL import Image

import mmda
from mmda.cli import doctor, train
from mmda.cli.main import main
from mmda.data import formats
from mmda.data.synthetic.fog import write_scenes
from mmda.engine.config import read_config

ODD_NAME = "<b>'loss' \"$x^\" {{fileDirname}} {{_base_.k}} 细胞"
OBJECTS = {f"{i}.png": [("cat", 12, 8, 48, 40), (ODD_NAME, 50, 16, 90, 60)] for i in range(4)}
QUICK = ["--smoke", "--cfg-options", "pretrained=None"]


def command(*arguments):
    main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my images {{x}}")
    for seed, (name, size) in enumerate({"=a.png": (96, 64), "sub/b.JPG": (50, 120), "c.png": (96, 64)}.items()):
        save_image(folder / name, *size, seed)
    return folder


@pytest.fixture(scope="module")
def detector(tmp_path_factory, images):
    root = tmp_path_factory.mktemp("detect")
    source = miniatures.coco(root / "source", OBJECTS)
    val = miniatures.voc(root / "val", {"v.png": [("Kitten", 12, 8, 48, 40), ("dog", 1, 1, 9, 9)]})
    flags = ["--source", source, "--target", images, "--val", val, "--class-map", "kitten=cat", "dog="]
    command("detect", *flags, "--work-dir", root / "run", *QUICK)
    return root / "run"


@pytest.fixture(scope="module")
def counter(tmp_path_factory, cells):
    run = tmp_path_factory.mktemp("count")
    flags = ["--source", "S/counts_train.csv", "--target", "T3/images/train", "--labels", "T3/counts_val.csv"]
    command("count", *flags, "--val", "T3/counts_test.csv", "--data-root", cells, "--work-dir", run, *QUICK)
    return run


def test_the_report_is_self_contained_and_names_stay_text(detector):
    page = (detector / "report.html").read_text()
    assert ODD_NAME in html.unescape(page) and "<b>" not in page
    assert page.count("src=") == page.count('src="data:') and "href" not in page
    assert all(
        part in page
        for part in (
            "Per class",
            "after adapting",
            "Adapting: losses",
            "pseudo-boxes per image",
            "No test image has a box of",
        )
    )
    assert read_config(detector / "config.py").train_dataloader.dataset.source.classes == [ODD_NAME, "cat"]


def test_the_counting_report(counter):
    page = (counter / "report.html").read_text()
    assert all(
        part in page for part in ("Predicted against true", "labels: losses", "Typically off by", "intervals that hold")
    )
    assert "AbsDiC" not in page


def test_the_saved_recipe_is_short_and_can_be_inherited(detector, tmp_path):
    assert len((detector / "recipe.py").read_text().splitlines()) < 30
    backends = "visualizer = dict(vis_backends=[dict(type='TensorboardVisBackend')])"
    (tmp_path / "mine.py").write_text(
        f"_base_ = {str(detector / 'recipe.py')!r}\ndatasets = dict(test=None)\n{backends}\n"
    )
    train.main([str(tmp_path / "mine.py"), "--smoke", f"--work-dir={tmp_path}"])
    assert json.loads((tmp_path / "results.json").read_text())["metrics"] == {}
    assert list(tmp_path.glob("adapt/*/vis_data/events.out.tfevents.*"))
    assert all(part in (tmp_path / "report.html").read_text() for part in ("Adapting: losses", "least sure of"))


def test_predict_writes_a_coco_dataset_and_drawings(detector, images, tmp_path):
    command("predict", detector, images, "--out", tmp_path / "new/out.json", "--draw", tmp_path / "drawn")
    content = json.loads((tmp_path / "new/out.json").read_text())
    sizes = {image["file_name"]: (image["width"], image["height"]) for image in content["images"]}
    assert sizes == {"=a.png": (96, 64), "c.png": (96, 64), "sub/b.JPG": (50, 120)}
    assert [category["name"] for category in content["categories"]] == [ODD_NAME, "cat"]
    assert min(annotation["score"] for annotation in content["annotations"]) >= 0.05
    assert Image.open(tmp_path / "drawn/sub/b.JPG.jpg").size == (50, 120)


def test_batches_do_not_change_predictions(detector, images):
    together, alone = (mmda.Predictor(detector, batch_size=size)(images) for size in (8, 1))
    for one, other in zip(together, alone, strict=True):
        np.testing.assert_allclose(*([[d.score, *d.box] for d in p.detections[:20]] for p in (one, other)), atol=1e-2)


def test_a_list_gets_a_prediction_for_each_entry(counter, images):
    predictor, files = mmda.Predictor(counter), [str(images / name) for name in ("c.png", "=a.png", "c.png")]
    assert [prediction.path for prediction in predictor(files)] == files
    assert predictor([]) == []


def test_predict_writes_a_table_whose_names_are_not_formulas(counter, images, tmp_path):
    command("predict", counter, images, "--out", tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[:2] == ["image", "count"] and [row[0] for row in rows] == ["./=a.png", "c.png", "sub/b.JPG"]
    assert float(rows[1][1]) == pytest.approx(mmda.Predictor(counter)(images / "c.png")[0].count, abs=0.051)


def test_count_sizes_by_the_target_too_and_warns_of_doubtful_data(cells, tmp_path, capsys):
    rows = [f"{save_image(tmp_path / f'{count}.png', 1500, 1000)},{count}\n" for count in (3000, 3400)]
    source, labels = cells / "S/counts_val.csv", miniatures.write(tmp_path / "k.csv", "".join(rows))
    data = ["--source", source, "--labels", labels, "--val", source, "--method", "fine_tune"]
    command("count", *data, "--work-dir", tmp_path / "run", *QUICK)
    assert min(read_config(tmp_path / "run/recipe.py").image_scale) >= 384
    warnings = capsys.readouterr().err
    assert "4 image(s) of --val are also in --source" in warnings and "the target's 1500 px" in warnings


def test_an_exported_detector_predicts_the_same_everywhere(detector, tmp_path):
    image = save_image(tmp_path / "image.png", 180, 128)  # The recipe does not resize this one.
    command("export", detector, "--out", tmp_path / "out")
    (expected,) = mmda.Predictor(detector)(image)
    rows = np.array([[*found.box, found.score] for found in expected.detections[:20]])
    (exported,) = mmda.Predictor(tmp_path / "out")(image)
    np.testing.assert_allclose([[*found.box, found.score] for found in exported.detections[:20]], rows, atol=1e-2)

    # mmdet and the bare graph see the image whole, with no search for its zoom.
    rows = mmda.Predictor(detector).network.fitted([np.asarray(Image.open(image))])[0][:20, :5]
    inferencer = DetInferencer(str(tmp_path / "out/config.py"), str(tmp_path / "out/model.safetensors"))
    (stock,) = inferencer(str(image))["predictions"]
    assert inferencer.model.dataset_meta["classes"] == [ODD_NAME, "cat"]
    np.testing.assert_allclose(np.column_stack([stock["bboxes"], stock["scores"]])[:20], rows, atol=1e-2)

    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    boxes, scores, _ = session.run(None, dict(image=np.asarray(Image.open(image))))
    np.testing.assert_allclose(np.column_stack([boxes, scores])[:20], rows, atol=1e-2)
    with pytest.raises(SystemExit, match="is an input"):
        command("export", detector, "--out", detector)


@pytest.mark.parametrize("dimming", [1, 9])
def test_an_exported_counter_predicts_the_same_everywhere(counter, dimming, tmp_path):
    image = save_image(tmp_path / "image.png", 256, 256)
    Image.fromarray(np.asarray(Image.open(image)) // dimming).save(image)
    command("export", counter, "--out", tmp_path / "out")
    (expected,) = mmda.Predictor(counter)(image)
    assert mmda.Predictor(tmp_path / "out")(image)[0].count == pytest.approx(expected.count, rel=1e-3)
    count, *_ = onnxruntime.InferenceSession(tmp_path / "out/model.onnx").run(
        None, dict(image=np.asarray(Image.open(image)))
    )
    assert count == pytest.approx(expected.count, rel=1e-3)


def test_the_problems_of_all_datasets_come_together_before_training(images, tmp_path):
    source = miniatures.coco(tmp_path / "source", OBJECTS)
    (tmp_path / "source/images/2.png").unlink()
    target = shutil.copytree(images, tmp_path / "target")
    (target / "c.png").write_bytes(b"")
    with pytest.raises(SystemExit, match=r"(?s)2\.png: no such image.*c\.png: unreadable.*absent\.json does not exist"):
        command(
            "detect", "--source", source, "--target", target, "--val", "absent.json", "--work-dir", tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def test_an_edited_recipe_is_kept_and_counting_logs_to_other_backends(counter, cells, tmp_path):
    backends = "visualizer = dict(vis_backends=[dict(type='TensorboardVisBackend')])\n"
    edited = miniatures.write(tmp_path / "recipe.py", (counter / "recipe.py").read_text() + backends)
    train.main([str(edited), "--smoke", f"--work-dir={tmp_path}"])
    assert list(tmp_path.glob("fine_tune/*/vis_data/events.out.tfevents.*"))
    flags = ["--source", cells / "S/counts_train.csv", "--target", cells / "T3", "--method", "source_only"]
    with pytest.raises(SystemExit, match=r"recipe\.py already exists"):
        command("count", *flags, "--work-dir", tmp_path, *QUICK)
    assert edited.read_text().endswith(backends)


def test_inspect(tmp_path, capsys, cells):
    command("inspect", cells / "S/counts_val.csv", "--json")
    counts = [int(line.split(",")[1]) for line in (cells / "S/counts_val.csv").read_text().split()[1:]]
    assert json.loads(capsys.readouterr().out).items() >= dict(images=4, objects=sum(counts), problems=[]).items()
    path = miniatures.coco(tmp_path, OBJECTS)
    (tmp_path / "images/2.png").unlink()
    with pytest.raises(SystemExit, match="1 problem"):
        command("inspect", path)
    assert "objects: 8" in capsys.readouterr().out


def test_gap_tells_fog_from_more_of_the_same(tmp_path, capsys):
    write_scenes(tmp_path, train=20, test=20)
    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "r18.pth")
    gaps = []
    for other in ("foggy/train", "clear/test"):
        flags = ["--json", "--pretrained", tmp_path / "r18.pth", "--out", tmp_path / "gap.html"]
        command("gap", tmp_path / "clear/train", tmp_path / other, *flags)
        gaps.append(json.loads(capsys.readouterr().out))
    assert gaps[0]["a_distance"] > 1.8 > 0.8 > gaps[1]["a_distance"] and gaps[0]["mmd"] > 3 * gaps[1]["mmd"]
    assert "beta 0.05" in (tmp_path / "gap.html").read_text()


def test_doctor(capsys, tmp_path, monkeypatch):
    command("doctor")
    assert "FAILED" not in capsys.readouterr().out
    miniatures.write(tmp_path / "mmcv_lite-2.1.0.dist-info/METADATA", "Name: mmcv-lite\nVersion: 2.1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SystemExit, match="1 check"):
        doctor.run(None)
    assert "onedl-mmcv and mmcv-lite overwrite" in capsys.readouterr().out


def test_a_table_of_boxes_comes_back_as_it_was_written(detector, images, tmp_path):
    folder = shutil.copytree(images, tmp_path / "images")
    command("predict", detector, folder, "--out", folder / "boxes.csv")
    read = formats.read(folder / "boxes.csv", min_score=0)
    for record, prediction in zip(read.records, mmda.Predictor(detector)(folder), strict=True):
        (name, score, corners), box = prediction.detections[0], record.boxes[0]
        assert (record.path, box.name) == (prediction.path, name)
        assert [box.score, *box[1:5]] == pytest.approx([score, *corners], abs=0.01)
