"""The default counter, from the command that users type."""

import csv
import json

import numpy as np
import pytest
import torch
from miniatures import THIN, write
from PIL import Image, ImageDraw

import mmda
from mmda.cli.main import main
from mmda.counting import CountCanvases
from mmda.data.sampler import Draw
from mmda.engine.checkpoints import read_weights
from mmda.engine.config import read_config
from mmda.engine.workdir import run_files
from mmda.errors import InputError

COLOURS = dict(live=(60, 255, 60), dead=(255, 60, 60))
SMALL = {
    "pretrained": None,
    "crop_side": 64,
    "canvas_parts": 3,
    "model.precision": "fp32",
    **{f"regressor.backbone.{key}": value for key, value in THIN.items()},
}
BRIEF = SMALL | dict(epoch_steps=1, tuning_steps=1, stage_epochs=dict(generated=1, pretrain=1, fine_tune=2))


@pytest.fixture(scope="module")
def wells(tmp_path_factory):
    """The folder, and for each of 14 images its name and its discs' classes and centres."""
    root, rng, marks = tmp_path_factory.mktemp("wells"), np.random.default_rng(0), {}
    for name in (f"{i}.png" for i in range(14)):
        cells = rng.permutation(24)[: rng.integers(3, 12)].tolist()
        marks[name] = [(str(rng.choice(list(COLOURS))), 8 + 16 * (cell % 6), 8 + 16 * (cell // 6)) for cell in cells]
        image = Image.new("RGB", (96, 64), (20, 20, 20))
        for kind, x, y in marks[name]:
            ImageDraw.Draw(image).ellipse((x - 4, y - 4, x + 3, y + 3), COLOURS[kind])
        image.save(root / name)
    return root, marks


def points_table(wells, name, images):
    rows = (f"{i}.png,{x},{y},{kind}\n" for i in images for kind, x, y in wells[1][f"{i}.png"])
    return write(wells[0] / name, "".join(["image,x,y,class\n", *rows]))


def counts_table(wells, name, images):
    return write(
        wells[0] / name, "".join(["image,count\n", *(f"{i}.png,{len(wells[1][f'{i}.png'])}\n" for i in images)])
    )


@pytest.fixture(scope="module")
def run(wells, tmp_path_factory):
    """From points on six images and totals on four more, with no source."""
    folder = tmp_path_factory.mktemp("density") / "run"
    labels = points_table(wells, "points.csv", range(6)), counts_table(wells, "counts.csv", range(6, 10))
    options = SMALL | {"stages.generated": None, "optim_wrapper.optimizer.lr": 2e-3, "stage_epochs.cross_validate": 2}
    flags = [f"--val={points_table(wells, 'val.csv', range(10, 14))}", f"--work-dir={folder}"]
    main(["count", "--labels", *map(str, labels), *flags, "--cfg-options", *(f"{k}={v}" for k, v in options.items())])
    return folder


def test_it_counts_and_places_each_class_in_new_images(run, wells):
    for prediction in mmda.Predictor(run)([wells[0] / f"{i}.png" for i in range(10, 14)]):
        marks = wells[1][prediction.path.rpartition("/")[2]]
        for name, (objects, (low, high)) in prediction.by_class.items():
            assert objects == pytest.approx(sum(kind == name for kind, *_ in marks), abs=1) and low <= objects <= high
        assert len(prediction.points) == round(prediction.count) and not prediction.is_unfamiliar
        found = {(name, 8 + 16 * (x // 16), 8 + 16 * (y // 16)) for name, x, y in prediction.points}
        assert len(found ^ set(marks)) <= 1
    assert {"MSE/live", "MSE/dead", "coverage"} <= json.loads((run / "results.json").read_text())["metrics"].keys()


def test_an_empty_well_counts_nothing_and_noise_is_flagged(run, tmp_path):
    speck = np.full((64, 96, 3), 20, np.uint8)
    speck[30:32, 40:42] = 255
    images = dict(speck=speck, noise=np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8))
    for name, pixels in images.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    noise, empty = mmda.Predictor(run)(tmp_path)
    assert empty.count < 0.5 and empty.points == [] and noise.is_unfamiliar


def test_a_mosaic_and_an_enlargement_are_counted_at_their_scales(run, wells, tmp_path):
    files = [wells[0] / f"{i}.png" for i in range(9)]
    parts = np.array([Image.open(file) for file in files]).reshape(3, 3, 64, 96, 3)
    Image.fromarray(parts.swapaxes(1, 2).reshape(192, 288, 3)).save(tmp_path / "mosaic.png")
    Image.open(files[0]).resize((288, 192), Image.NEAREST).save(tmp_path / "enlarged.png")
    enlarged, mosaic, *singles = (prediction.count for prediction in mmda.Predictor(run)([tmp_path, *files]))
    assert mosaic == pytest.approx(sum(singles), rel=0.15) and enlarged == pytest.approx(singles[0], rel=0.15)


def test_an_export_gives_the_same_counts_and_points(run, wells, tmp_path):
    main(["export", str(run), f"--out={tmp_path / 'export'}"])
    Image.open(wells[0] / "0.png").crop((0, 0, 91, 61)).save(tmp_path / "odd.png")
    own, exported = (mmda.Predictor(model)(tmp_path / "odd.png")[0] for model in (run, tmp_path / "export"))
    assert exported.count == pytest.approx(own.count, rel=1e-3) and exported.interval == pytest.approx(
        own.interval, 1e-3
    )
    flags = [f"--out={tmp_path / 'counts.csv'}", f"--points={tmp_path / 'points.csv'}"]
    main(["predict", str(tmp_path / "export"), str(tmp_path / "odd.png"), *flags])
    assert len(list(csv.DictReader((tmp_path / "points.csv").read_text().splitlines()))) == round(own.count)


def test_a_run_continues_another_and_holds_out_only_new_images(run, wells, tmp_path):
    assert len(mmda.Predictor(run).facts["held_out"]["truth"]) == 10
    labels = counts_table(wells, "more.csv", range(7, 14))
    still = BRIEF | {"optim_wrapper.optimizer.lr": 0}
    later = mmda.count(model=run, labels=labels, work_dir=tmp_path, cfg_options=still)
    assert list(later.results["stages"]) == ["cross_validate", "fine_tune"]
    before, after = (read_weights(folder / "model.pth")[0] for folder in (run, tmp_path))
    assert all(torch.equal(before[key], after[key]) for key in before if "backbone" in key)
    assert sorted(later.predictor.facts["held_out"]["truth"]) == sorted(
        len(wells[1][f"{i}.png"]) for i in range(10, 14)
    )
    assert later.predict(wells[0] / "0.png")[0].points is not None
    with pytest.raises(InputError, match="new --work-dir"):
        mmda.count(model=run, labels=labels, work_dir=run)


def test_a_continued_run_keeps_the_channels_but_not_the_error_estimate(wells, tmp_path):
    labels, one = counts_table(wells, "green.csv", range(3)), counts_table(wells, "one.csv", [5])
    first = mmda.count(labels=labels, channels=[2], work_dir=tmp_path / "first", cfg_options=BRIEF)
    second = mmda.count(model=first, labels=one, work_dir=tmp_path / "second", cfg_options=BRIEF).predictor
    assert first.predictor.facts["held_out"] and not second.facts["held_out"]
    assert second.inputs.pixels["channels"] == [2]


@pytest.mark.parametrize("has_points", [False, True])
def test_only_positions_in_the_source_or_the_labels_give_points(has_points, wells, tmp_path):
    source = (points_table if has_points else counts_table)(wells, f"source_{has_points}.csv", range(4))
    labels = counts_table(wells, "totals.csv", range(4, 8))
    (prediction,) = mmda.count(source, labels=labels, work_dir=tmp_path, cfg_options=BRIEF).predict(wells[0] / "9.png")
    assert (prediction.points is not None) == has_points and prediction.by_class is None and prediction.interval


def test_no_fold_sees_the_images_that_it_is_scored_on(wells):
    dataset = CountCanvases(str(counts_table(wells, "folds.csv", range(6))), folds=2, blanks=0, side=64)
    for number, image in enumerate(dataset.images):
        image["gt_count"] = number
    samples = [dataset[Draw((0,), seed)]["data_samples"].canvases for seed in range(5)]
    seen = [{int(part["counts"]) for canvases in samples for part in canvases[fold][1]} for fold in (0, 1)]
    assert seen == [{1, 3, 5}, {0, 2, 4}]


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ((0, 0), {}, "no objects"),
        ((-3, 5), {}, "negative"),
        ((3, 5), dict(zoom=0), "--zoom must be"),
        ((3, 5), dict(method="fine_tune"), "needs --source"),
    ],
)
def test_bad_requests_are_refused_before_training(counts, options, message, wells, tmp_path):
    labels = write(tmp_path / "k.csv", "".join(f"{wells[0]}/{i}.png,{count}\n" for i, count in enumerate(counts)))
    with pytest.raises(InputError, match=message):
        mmda.count(labels=labels, work_dir=tmp_path / "run", cfg_options=BRIEF, **options)
    assert not (tmp_path / "run").exists()


def test_an_image_too_large_to_see_whole_is_refused(tmp_path):
    Image.new("L", (3000, 3000)).save(tmp_path / "slide.png")
    with pytest.raises(InputError, match="too large to learn from its counts"):
        mmda.count(labels=write(tmp_path / "k.csv", "slide.png,50000\n"), work_dir=tmp_path / "run", cfg_options=BRIEF)


def test_a_run_of_version_1s_default_goes_on_with_that_method(wells, tmp_path, capsys):
    thin = {key: value for key, value in SMALL.items() if key.startswith(("pretrained", "regressor"))}
    brief = {"epoch_steps": 1, "tuning_steps": 1, "epochs.pretrain": 1, "few_loader.sampler.steps": 1}
    data = dict(source=counts_table(wells, "old.csv", range(8)), labels=counts_table(wells, "new.csv", range(8, 14)))
    request = dict(data, work_dir=tmp_path, cfg_options=thin | brief | {"regressor.head.in_channels": 64})
    mmda.count(**request, method="local_sum")
    recipe = tmp_path / "recipe.py"
    run_files().write(recipe, recipe.read_text().replace("local_sum", "count_recommended"))
    assert read_config(recipe).model.type == "mmda.LocalCounter"
    for _ in range(2):
        assert list(mmda.count(**request).results["stages"]) == ["pretrain", "rehearse", "fine_tune"]
    assert capsys.readouterr().err.count("is already done") == 6


def test_an_ignored_box_is_hidden_but_not_the_counted_one_within_it(tmp_path):
    pixels = np.full((64, 96, 3), 20, np.uint8)
    pixels[8:24, 8:24] = pixels[8:24, 32:48] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    boxes = [dict(bbox=[8, 8, 16, 16]), dict(bbox=[4, 4, 50, 24], iscrowd=1)]
    content = dict(
        images=[dict(id=0, file_name="a.png")],
        categories=[dict(id=1, name="cell")],
        annotations=[dict(box, image_id=0, category_id=1) for box in boxes],
    )
    dataset = CountCanvases(str(write(tmp_path / "labels.json", json.dumps(content))), zoom=1)
    pixels[8:24, 32:48] = 20
    assert dataset.images[0]["gt_count"] == 1 and np.array_equal(dataset.zoomed_pixels(0), pixels)


def test_a_class_with_no_object_is_named(wells, tmp_path, capsys):
    table = write(
        wells[0] / "none_dead.csv", "image,class,count\n0.png,live,5\n0.png,dead,0\n1.png,live,4\n1.png,dead,0"
    )
    mmda.count(labels=table, work_dir=tmp_path, smoke=True, cfg_options=BRIEF)
    assert "no object of dead" in capsys.readouterr().out
