"""A detector that has really learnt something, on mosaics, enlargements, arrays and video, and as a teacher."""

import json
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tifffile
from defaults import coco_scores
from large_images import labelled_images, mosaics, resized, score, write_dataset
from PIL import Image
from test_api import THIN

import mmda
from mmda.api.public_detector import PublicDetector
from mmda.cli.main import main
from mmda.data import formats
from mmda.data.images import tiff
from mmda.data.tiles import Zooms
from mmda.deploy.prediction import Prediction
from mmda.engine.config import read_config
from mmda.registry import DATASETS

SHORT = {"pretrained": None, "batch_size": 2, "train_cfg.max_iters": 2, "selection.size": 2, "teacher_checks": 1}
LEARNING = {
    "stages.burn_in.train_cfg.max_iters": 200,
    "stages.burn_in.ema_decay": 0.8,
    "stages.burn_in.optim_wrapper.optimizer.lr": 3e-3,
    "strong": None,
    "detector.test_cfg.rpn.max_per_img": 100,
}


@pytest.fixture(scope="module")
def learnt(fog, tmp_path_factory):
    """From random weights, so the six images that it trains on are also the ones that it is scored on."""
    data = dict(source="clear/train.json", val="clear/train.json", data_root=fog, method="source_only")
    options = THIN | LEARNING | {"pretrained": None, "batch_size": 2, "stages.adapt": None}
    return mmda.detect(**data, network="resnet", work_dir=tmp_path_factory.mktemp("learnt"), cfg_options=options)


@pytest.fixture(scope="module")
def labels(fog):
    return fog / "clear/train.json"


@pytest.fixture(scope="module")
def images(labels):
    return labelled_images(labels, 18)


def test_training_raises_ap(learnt):
    assert learnt.metrics["AP50"] > 50


def test_mosaics_and_enlargements_score_as_their_parts_do(learnt, images, labels):
    singly = score(learnt.predictor, images, labels)
    assert score(learnt.predictor, list(mosaics(images, 3)), labels) > singly - 20
    assert score(learnt.predictor, [resized(image, (384, 384)) for image in images[:6]], labels) > singly - 10
    assert score(mmda.Predictor(learnt, zoom=1 / 3), list(mosaics(images, 3)), labels) < singly / 2


def test_a_large_tiff_and_arrays_give_the_boxes_of_a_png(learnt, images, tmp_path, monkeypatch):
    monkeypatch.setattr(tiff, "_LARGE", 1000)
    mosaic, _ = next(mosaics(images, 3))
    mosaic.save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(mosaic), tile=(64, 64), compression="zlib")
    predictor = mmda.Predictor(learnt, zoom=1, batch_size=1)
    png, *others = predictor([tmp_path / "a.png", np.asarray(mosaic), tmp_path / "a.tif", mosaic])
    assert len(png.detections) > 20 and [other.detections for other in others] == [png.detections] * 3
    with pytest.raises(mmda.InputError, match=r"\(H, W, C\)"):
        predictor(np.asarray(mosaic).transpose(2, 0, 1))


def test_an_export_predicts_the_same_tiles_without_torch(learnt, images, labels, tmp_path):
    learnt.export(tmp_path / "export")
    wide = write_dataset(list(mosaics(images, 3)), labels, tmp_path)
    code = "import sys, mmda.cli.main as m; m.main(sys.argv[1:]); assert not {'torch', 'mmdet'} & set(sys.modules)"
    arguments = ["predict", tmp_path / "export", tmp_path / "images", "--out", tmp_path / "out.json", "--device=cpu"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    exported = mmda.Predictor(tmp_path / "export", device="cpu")
    assert coco_scores(exported, wide)["AP50"] == pytest.approx(coco_scores(learnt.predictor, wide)["AP50"], abs=3)
    ours, theirs = (p(images[0][0].resize((120, 111)))[0].detections[:3] for p in (exported, learnt.predictor))
    np.testing.assert_allclose([(d.score, *d.box) for d in ours], [(d.score, *d.box) for d in theirs], atol=0.02)


def test_mosaics_as_the_target_are_cut_into_tiles_and_scored_whole(learnt, images, labels, tmp_path, capsys):
    wide = write_dataset(list(mosaics(images, 3)), labels, tmp_path)
    request = dict(target=tmp_path / "images", val=wide, work_dir=tmp_path / "run", model=learnt, resume=True)
    run = mmda.detect(**request, cfg_options={"train_cfg.max_iters": 2})
    assert run.predictor.facts["scale"]["zooms"] == [[384, 384, 1]]
    assert (
        run.metrics["AP50"] == pytest.approx(coco_scores(run.predictor, wide)["AP50"], abs=6)
        and run.metrics["AP50"] > 40
    )
    tiles = DATASETS.build(read_config(run.work_dir / "config.py").train_dataloader.dataset)
    assert len(tiles) > 18 and all(90 < min(tiles[i]["inputs"].shape[1:]) <= 128 for i in range(len(tiles)))
    run.export(tmp_path / "out", onnx=False)
    assert "384 px at 1 times their size" in (note := capsys.readouterr().err) and "tiles of 128 x 128 px" in note


def test_the_scale_and_the_public_detector_join_after_the_burn_in(learnt, images, labels, tmp_path, capsys):
    write_dataset(list(mosaics(images, 3)), labels, tmp_path)
    options = THIN | SHORT | {"stages.burn_in.train_cfg.max_iters": 2}
    request = dict(source=labels, target=tmp_path / "images", network="resnet", cfg_options=options, zoom=1)
    request["class_map"] = dict(circle="disc")
    for _ in range(2):
        run = mmda.detect(**request, public_detector=learnt, work_dir=tmp_path / "run")
    said, adapt = capsys.readouterr(), read_config(run.work_dir / "config.py")
    assert said.out.count("is a second teacher for") == 1 and "Stage adapt is already done" in said.err
    assert adapt.model.second_teacher and adapt.train_dataloader.dataset.target.type == "mmda.TiledImages"
    assert not adapt.train_dataloader.dataset.target.dataset.class_map  # Its labels have the run's names already.


def test_a_second_teacher_leaves_the_first_its_images_and_tiles(learnt, images, labels, tmp_path):
    write_dataset(images[:9], labels, tmp_path)
    zooms, teacher = Zooms([[128, 128, 1]]), learnt.predictor
    public = PublicDetector(str(learnt.work_dir), teacher.classes, "cpu", zooms, fields=4)
    file = public.labels(formats.read(labels), formats.read(tmp_path / "images"), teacher, "key", tmp_path)
    content = json.loads(file.read_text())
    assert len(content["images"]) == 8 and len({box["image_id"] for box in content["annotations"]}) == 4
    target = dict(type="mmda.ModelLabelledImages", path=str(tmp_path / "images"), predictions=str(file))
    tiling = dict(type="mmda.TiledImages", zooms=zooms, resize=dict(scale=(72, 72), keep_ratio=True))
    assert len(DATASETS.build(dict(tiling, dataset=dict(target, is_partial=True)))) == 8 * 4


def test_a_second_teacher_is_judged_by_the_sources_labels_as_the_run_reads_them(learnt, labels, tmp_path):
    """The first teacher finds nothing. One set of labels has other names, and the other names none of the classes."""
    content, classes = json.loads(labels.read_text()), learnt.predictor.classes
    sets = [tmp_path / f"{number}.json" for number in range(2)]
    for file, part, prefix in zip(
        sets, (content["images"][:2], content["images"][2:]), ("old ", "other "), strict=True
    ):
        images = [dict(image, file_name=str(labels.parent / image["file_name"])) for image in part]
        boxes = [box for box in content["annotations"] if box["image_id"] in {image["id"] for image in part}]
        categories = [dict(entry, name=prefix + entry["name"]) for entry in content["categories"]]
        file.write_text(json.dumps(dict(images=images, annotations=boxes, categories=categories)))
    teacher = SimpleNamespace(
        items=learnt.predictor.items,
        stream=lambda items: [Prediction(item["img_path"], item["size"], []) for item in items],
    )
    class_map = {f"old {name}": name for name in classes} | {"*": None}
    public = PublicDetector(str(learnt.work_dir), classes, "cpu", Zooms([[128, 128, 1]]), 6, class_map)
    assert public.labels(formats.read(sets), formats.read(labels), teacher, "named", tmp_path)
    assert not public.labels(formats.read(sets[1]), formats.read(labels), teacher, "unnamed", tmp_path)


def test_a_run_keeps_a_class_that_a_few_labels_lack(learnt, images, labels, tmp_path, capsys):
    image, boxes = images[0]
    few = json.loads((file := write_dataset([(image, boxes[:1])], labels, tmp_path)).read_text())
    few["categories"] = [entry for entry in few["categories"] if entry["id"] == boxes[0]["category_id"]]
    file.write_text(json.dumps(few))
    run = mmda.detect(model=learnt, labels=file, method="fine_tune", work_dir=tmp_path / "run", smoke=True)
    assert run.predictor.classes == learnt.predictor.classes and len(run.predictor.classes) > 1
    assert "the model's own boxes stand in for those labels" in capsys.readouterr().out
    stream = DATASETS.build(read_config(run.work_dir / "config.py").train_dataloader.dataset.labels)
    lacking = [index for index, name in enumerate(run.predictor.classes) if name != few["categories"][0]["name"]]
    assert stream.get_data_info(0)["unlabelled_classes"] == lacking


def test_small_objects_in_a_large_source_keep_their_size(images, labels, tmp_path):
    mosaic, boxes = next(mosaics(images * 15, 16))
    source = write_dataset([(mosaic, boxes)], labels, tmp_path)
    options = THIN | {"pretrained": None, "stages.adapt": None}
    run = mmda.detect(
        source, method="source_only", network="resnet", work_dir=tmp_path / "run", smoke=True, cfg_options=options
    )
    ((_, _, zoom),) = run.predictor.facts["scale"]["zooms"]
    assert np.percentile([np.sqrt(box["bbox"][2] * box["bbox"][3]) for box in boxes], 10) * zoom == pytest.approx(
        16, abs=0.1
    )


def test_video(learnt, images, tmp_path):
    video = cv2.VideoWriter(str(path := tmp_path / "clip.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 10, (128, 128))
    for image, _ in images[:7]:
        video.write(np.asarray(image)[..., ::-1])
    video.release()
    frames, stills = learnt.predictor(path, every=3), learnt.predictor([image for image, _ in images[:7:3]])
    assert [frame.frame for frame in frames] == [0, 3, 6]
    for frame, still in zip(frames, stills, strict=True):
        assert min(np.abs(np.subtract(d.box, still.detections[0].box)).max() for d in frame.detections) < 4
    main(["detect", f"--model={learnt.work_dir}", f"--target={path}", f"--work-dir={tmp_path / 'run'}", "--smoke"])
    assert [Image.open(file).size for file in (tmp_path / "run/frames").rglob("*.jpg")] == [(128, 128)] * 7


def test_a_budget_sets_the_schedule(labels, tmp_path, monkeypatch):
    from mmda.detection import budget

    ticks = iter(range(10**6))
    monkeypatch.setattr(budget, "time", type("Clock", (), dict(monotonic=lambda: next(ticks))))
    options = THIN | {"pretrained": None, "batch_size": 1, "stages.adapt": None}
    run = mmda.detect(labels, method="source_only", network="resnet", work_dir=tmp_path, budget=1, cfg_options=options)
    seconds = read_config(tmp_path / "config.py").custom_hooks[-1].seconds
    assert json.loads((tmp_path / "results.json").read_text())["stages"]["burn_in"]["iterations"] == seconds
    assert run.results["stages"].keys() == {"burn_in"} and seconds < 60
