"""What a run takes from the user's own model: its classes, and its labels of the target."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image, ImageOps
from test_tiles import Blobs, grid, scene

import mmda
from mmda.api.class_choice import class_settings, labels_lack_a_class, learnt_elsewhere
from mmda.api.start import StartingModel
from mmda.cli.main import main
from mmda.data import formats
from mmda.data.annotations import Annotations, Box, Record
from mmda.deploy import self_labels
from mmda.deploy.loading import load_trained
from mmda.deploy.self_labels import InputChange, choose_change, images_within, label_images
from mmda.engine.checkpoints import read_weights, save_state
from mmda.engine.config import read_config
from mmda.errors import InputError
from mmda.registry import DATASETS

RUN = Path(__file__).parents[1] / "stored/v2/detect/run"


def dataset(names):
    boxes = [Box(name, 0, 0, 9, 9) for name in names.split()]
    return Annotations(Path("labels.csv"), names.split(), [Record("0.png", (9, 9), boxes=boxes)])


@pytest.mark.parametrize(
    ("model", "source", "labels", "expected"),
    [
        ("run", None, "a b c", "c a b"),
        ("run", None, "new A", "c A b new"),
        ("run", None, "new", "new"),
        ("public", None, "b new c", "c b new"),
        ("run", "a c", "new a", "c a new"),
        (None, "b a", "new A", "b a new"),
    ],
)
def test_labels_neither_reorder_classes_nor_drop_a_runs_own(model, source, labels, expected):
    trained = model and SimpleNamespace(classes=["c", "a", "b"], facts=dict(cuts={}) if model == "run" else {})
    read = {role: dataset(names) for role, names in dict(source=source, labels=labels).items() if names}
    assert class_settings(None, read, trained, {}) == dict(classes=expected.split())


@pytest.mark.parametrize(
    ("classes", "renames", "lacks"),
    [(["car", "van"], {}, True), (["car"], {"van": "car"}, False), (["car"], {"*": None}, False)],
)
def test_labels_lack_only_a_class_that_the_run_has(classes, renames, lacks):
    assert labels_lack_a_class(dict(source=dataset("car van"), labels=dataset("Car")), classes, renames) == lacks


@pytest.mark.parametrize(
    ("model", "source", "labels", "expected"),
    [
        ("A b", None, "b new", dict(labels=["a"])),
        ("a b", "b", "new", dict(source=["a"], labels=["a", "b"])),
        (None, "a b", "b new", dict(labels=["a"])),
        (None, "a b", "a b new", {}),
    ],
)
def test_only_a_class_that_has_been_learnt_can_stand_in_for_labels(model, source, labels, expected):
    read = {role: dataset(names) for role, names in dict(source=source, labels=labels).items() if names}
    trained = model and SimpleNamespace(classes=model.split())
    assert learnt_elsewhere(read, ["a", "b", "new"], trained, {}) == expected


@pytest.fixture
def crowd(tmp_path):
    """A predictor that reports at most 20 boxes at a time, and an image of 64 objects."""
    Image.fromarray(scene((128, 128), grid((128, 128), 8)).whole()).save(tmp_path / "crowd.png")
    predictor = mmda.Predictor(RUN)
    predictor.network, predictor.facts, predictor.zoom = Blobs(most_boxes=20), {}, None
    return predictor, predictor.items(predictor.find(tmp_path / "crowd.png"))


def test_a_crowd_is_labelled_beyond_the_networks_limit(crowd):
    (found,) = label_images(*crowd, InputChange())
    assert [box.score for box in found.detections] == pytest.approx([0.9] * 64)


def test_a_model_of_light_objects_is_shown_dark_ones_as_a_negative(crowd):
    predictor, (image,) = crowd
    predictor.network.most_boxes = 1000
    assert choose_change(predictor, [image]) == InputChange()
    ImageOps.invert(Image.open(image["img_path"])).save(dark := Path(image["img_path"]).with_name("dark.png"))
    assert "negative" in choose_change(predictor, predictor.items(predictor.find(dark))).look


def test_a_class_map_is_for_the_users_labels_and_not_the_models_own(fog, tmp_path):
    request = dict(model=RUN, target="foggy/train", data_root=fog, work_dir=tmp_path, smoke=True)
    request["class_map"] = dict.fromkeys(["disc", "square"], "triangle")
    with pytest.raises(InputError, match="--class-map renames the classes of labels"):
        mmda.detect(**request)
    cfg = read_config(mmda.detect(**request, val="foggy/test.json").work_dir / "config.py")
    own, val = (DATASETS.build(entry) for entry in (cfg.train_dataloader.dataset.target, cfg.test_dataloader.dataset))
    assert {box["bbox_label"] for box in val.get_data_info(0)["instances"]} == {2}
    assert {box["bbox_label"] for box in own.get_data_info(0)["instances"]} - {2}
    assert cfg.model.frozen_norm


def test_a_run_starts_from_the_checkpoint_that_is_named_and_not_the_one_beside_the_config(fog, tmp_path):
    state, meta = read_weights(RUN / "model.pth")
    other = {key: value + 0.25 if key.endswith("conv1.weight") else value for key, value in state.items()}
    save_state(other, meta, checkpoint := tmp_path / "other.pth")
    flags = [f"--model={RUN / 'config.py'}", f"--checkpoint={checkpoint}", "--target=foggy/train", "--smoke"]
    main(["detect", *flags, f"--data-root={fog}", f"--work-dir={tmp_path / 'run'}"])
    start, _ = read_weights(read_config(tmp_path / "run/recipe.py").load_from)
    assert start["backbone.conv1.weight"].equal(other["teacher.backbone.conv1.weight"])


@pytest.mark.parametrize("seconds", [30, 100, 600])
def test_labelling_keeps_to_its_time(crowd, monkeypatch, seconds):
    (predictor, images), views, clock = crowd, self_labels._two_views, SimpleNamespace(now=0)
    found = views(predictor, predictor.detector(), predictor.picture(images[0]), None, InputChange())

    def views_in_a_second(*_):
        clock.now += 1
        return found

    monkeypatch.setattr(self_labels, "_two_views", views_in_a_second)
    monkeypatch.setattr(self_labels, "time", SimpleNamespace(monotonic=lambda: clock.now))
    probed, labelled = images_within(predictor, images * 1000, seconds)
    label_images(predictor, labelled, choose_change(predictor, probed))
    assert clock.now == pytest.approx(seconds, abs=1)


def test_kept_labels_serve_neither_another_config_nor_a_real_run_after_a_smoke_run(fog, tmp_path):
    images, trained, names = formats.read([fog / "foggy/test/0000.png"], "folder"), load_trained(RUN), set()
    for is_rgb, smoke, _ in itertools.product([True, False], repeat=3):
        trained.model_cfg["data_preprocessor"]["bgr_to_rgb"] = is_rgb
        names.add(StartingModel(trained, trained.classes, images, tmp_path, smoke, "cpu").name)
    assert len(names) == 4
