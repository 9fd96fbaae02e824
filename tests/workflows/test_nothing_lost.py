"""No command replaces a file that is not its own unchanged output, and a run notices when its inputs change."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
import torchvision
from building import FOG_CCTF
from miniatures import save_image, write
from PIL import Image
from runs import THIN_DETECTOR, THIN_REGRESSOR

import mmda
from mmda.cli import test, train
from mmda.cli.main import main
from mmda.engine.checkpoints import read_weights

FEW_STEPS = [
    "tuning_steps=1",
    "epoch_steps=1",
    "crop_side=64",
    *(f"stage_epochs.{stage}=1" for stage in ("generated", "pretrain", "cross_validate", "fine_tune")),
]
COUNTER = ["--cfg-options", "pretrained=None", *THIN_REGRESSOR, *FEW_STEPS]
DETECTOR = ["--cfg-options", "pretrained=None", *THIN_DETECTOR]


def command(*arguments):
    main(list(map(str, arguments)))


def count(root, run, *flags):
    data = ["--source=S/counts_train.csv", "--labels=T3/counts_val.csv", "--data-root", root]
    command("count", *data, "--work-dir", run, *flags, *COUNTER)


def detect(fog, run, *flags):
    data = ["--source=clear/train.json", "--target=foggy/train", "--data-root", fog, "--network=resnet"]
    command("detect", *data, "--work-dir", run, "--smoke", *flags, *DETECTOR)


@pytest.fixture(scope="module")
def home(tmp_path_factory, cells, fog):
    home = tmp_path_factory.mktemp("home")
    count(cells, home / "counter")
    detect(fog, home / "detector")
    torch.save(torchvision.models.resnet18().state_dict(), home / "r18.pth")
    return home


RUN_FILES = ["config.py", "model.pth", "results.json", "report.html"]
OUTPUTS = {
    "detect": [*RUN_FILES, "recipe.py", "burn_in/model.pth", "adapt/stage.json"],
    "count": [*RUN_FILES, "recipe.py", "fine_tune/model.pth"],
    "train": [*RUN_FILES, "adapt/iter_2.pth"],
    "test": ["out.pkl", "shown/0000.png"],
    "predict": ["out.csv", "drawn/0000.png.jpg"],
    "export": ["config.py", "model.safetensors", "model.pth", "model.onnx"],
    "suggest": ["out.csv"],
    "gap": ["gap.html"],
    "inspect": ["0000.png"],
    "config": ["out.py"],
    "cells": ["S/counts_train.csv"],
    "demo": ["data/fog/clear/train.json", "data/fog/clear/train/0000.png", "source_only/report.html"],
}


@pytest.mark.parametrize(("name", "output"), [(name, output) for name in OUTPUTS for output in OUTPUTS[name]])
def test_a_foreign_file_at_any_output_stays(name, output, home, fog, cells, tmp_path):
    mine, images, weights = write(tmp_path / output, "mine"), fog / "foggy/train", f"--pretrained={home / 'r18.pth'}"
    config = [str(FOG_CCTF), f"--data-root={fog}", f"--work-dir={tmp_path}"]
    scoring = [str(home / "detector/model.pth"), f"--out={tmp_path / 'out.pkl'}", f"--show-dir={tmp_path / 'shown'}"]
    arguments = dict(
        predict=[home / "counter", images, "--out", tmp_path / "out.csv", "--draw", tmp_path / "drawn"],
        export=[home / "detector", "--out", tmp_path],
        suggest=[images, "--k=2", "--out", mine, weights],
        gap=[images, images, "--out", mine, weights],
        inspect=[images, "--preview", tmp_path],
        config=[*config, "--out", mine],
        cells=["--out", tmp_path, "--images=4"],
        demo=["--work-dir", tmp_path, "--smoke"],
    )
    others = dict(
        detect=lambda: detect(fog, tmp_path),
        count=lambda: count(cells, tmp_path),
        train=lambda: train.main([*config, "--smoke"]),
        test=lambda: test.main([config[0], *scoring, *config[1:]]),
    )
    with pytest.raises(SystemExit, match="add --overwrite"):
        others[name]() if name in others else command(name, *arguments[name])
    assert mine.read_text() == "mine"
    assert name == "demo" or [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]


def test_drawings_never_replace_the_test_images(fog, tmp_path):
    images, run = shutil.copytree(fog, tmp_path / "fog") / "foggy/test", tmp_path / "run"
    detect(tmp_path / "fog", run, "--val=foggy/test.json")
    with pytest.raises(SystemExit, match="is an input"):
        test.main([str(run / "config.py"), str(run / "model.pth"), f"--show-dir={images}", "--overwrite"])
    assert (images / "0000.png").read_bytes() == (fog / "foggy/test/0000.png").read_bytes()


def test_predict_replaces_only_its_own_unchanged_output(home, fog, tmp_path):
    images, out = shutil.copytree(fog / "foggy/test", tmp_path / "images"), tmp_path / "out"
    for run in ("detector", "counter"):
        command("predict", home / run, images, "--out", out)
    out.write_text(corrected := out.read_text().replace("\n", "0\n", 2))
    for taken in (out, home / "counter/results.json"):
        with pytest.raises(SystemExit, match="not the unchanged output of `predict`"):
            command("predict", home / "counter", images, "--out", taken)
    assert out.read_text() == corrected
    for flags in (
        ["--out", images / "0000.png"],
        ["--out", out, "--draw", images],
        ["--out", home / "counter/model.pth"],
    ):
        with pytest.raises(SystemExit, match=r"is an input|must be outside"):
            command("predict", home / "counter", images / "0000.png", *flags, "--overwrite")
    command("predict", home / "counter", images, "--out", out, "--overwrite")
    assert out.read_text() != corrected


def test_unreadable_images_cost_predict_no_other_result(home, tmp_path):
    whole = save_image(tmp_path / "images/a.png").read_bytes()
    (tmp_path / "images/b.png").write_bytes(whole[:100])
    (tmp_path / "images/c.png").write_bytes(whole[:60] + bytes(200) + whole[260:])  # Only decoding shows this.
    with pytest.raises(SystemExit, match=r"(?s)2 image.*b\.png.*c\.png"):
        command("predict", home / "counter", tmp_path / "images", "--out", tmp_path / "out.csv")
    assert [line.split(",")[0] for line in (tmp_path / "out.csv").read_text().split()] == ["image", "a.png"]


def test_a_smoke_run_deletes_only_what_it_wrote_and_its_model_says_what_it_is(home, fog, tmp_path, capsys):
    run = shutil.copytree(home / "detector", tmp_path / "run")
    notes, logs = write(run / "adapt/notes.txt", "mine"), set(run.glob("adapt/*/*.log"))
    detect(fog, run, "--seed=1")
    assert notes.read_text() == "mine" and not any(log.exists() for log in logs)
    capsys.readouterr()
    command("export", run, "--out", tmp_path / "out", "--no-onnx")
    command("predict", tmp_path / "out", fog / "foggy/test", "--out", tmp_path / "out.json")
    assert capsys.readouterr().err.count("only a smoke run") == 2
    write(run / "adapt/model.pth", "mine")
    with pytest.raises(SystemExit, match="holds other files"):
        detect(fog, run)


def test_a_run_follows_moved_data_and_a_corrected_count_but_names_other_changes(home, cells, tmp_path, capsys):
    run, data = shutil.copytree(home / "counter", tmp_path / "run"), shutil.copytree(cells, tmp_path / "moved")
    count(data, run)
    assert capsys.readouterr().err.count("already done") == 4

    table, before = data / "T3/counts_val.csv", (run / "model.pth").read_bytes()
    table.write_text(table.read_text().rstrip() + "0\n")
    count(data, run)
    assert capsys.readouterr().err.count("already done") == 2
    assert (run / "previous.1/model.pth").read_bytes() == before != (run / "model.pth").read_bytes()

    with pytest.raises(SystemExit, match=r"randomness\.seed \(0 before, 1 now\) changed"):
        count(data, run, "--seed=1")
    save_image(data / "S/images/train/00003.jpg")
    count(data, run)
    assert (run / "previous.2/pretrain/model.pth").exists()


def test_a_replaced_starting_file_is_noticed(home, fog, tmp_path):
    state, start = read_weights(home / "detector/model.pth")[0], tmp_path / "start.pth"
    flags = [str(home / "detector/config.py"), f"--work-dir={tmp_path / 'run'}", "--cfg-options", f"load_from={start}"]
    torch.save(state, start)
    train.main(flags)
    torch.save({key: value * 0 for key, value in state.items()}, start)
    with pytest.raises(SystemExit, match="the contents of load_from changed"):
        train.main(flags)


def test_repeated_options_add_up_and_overwrite_only_sets_aside(fog, tmp_path, capsys):
    for name in ("model.pth", "recipe.py"):
        write(tmp_path / name, "mine")
    detect(
        fog, tmp_path, "--overwrite", "--source=clear/test.json", "--target", "foggy/test", "clear/train/000[01].png"
    )
    assert "source: 10 images" in (printed := capsys.readouterr().out) and "target: 12 images" in printed
    assert {path.read_text() for path in tmp_path.glob("previous.*/*")} == {"mine"} and (
        tmp_path / "previous.1/model.pth"
    ).exists()


def test_a_model_keeps_its_intensity_range_in_predict_and_onnx(cells, tmp_path, capsys):
    rows = []
    for number, path in enumerate(sorted((cells / "T3/images/train").iterdir())[:4]):
        pixels = np.asarray(Image.open(path).resize((64, 64)))[..., ::2] * np.uint16(3) + 9000
        tifffile.imwrite(tmp_path / f"{number}.tif", pixels, photometric="minisblack", planarconfig="contig")
        rows.append(f"{number}.tif,{number}\n")
    labels = write(tmp_path / "k.csv", "".join(rows))
    command(
        "count", "--source", cells / "S/counts_val.csv", "--labels", labels, "--work-dir", tmp_path / "run", *COUNTER
    )
    command("export", tmp_path / "run", "--out", tmp_path / "out")
    tifffile.imwrite(tmp_path / "dim.tif", dim := pixels // 8 + 7900, photometric="minisblack", planarconfig="contig")
    predictor, session = mmda.Predictor(tmp_path / "out"), onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    assert predictor.read(dict(img_path=tmp_path / "dim.tif")).max() < 60
    (alone,), together = predictor(tmp_path / "dim.tif"), predictor(tmp_path / "*.tif")
    assert alone.count == pytest.approx(together[-1].count, rel=1e-5)
    assert session.run(None, dict(image=np.float32(dim)))[0] == pytest.approx(alone.count, rel=1e-3)
    assert list(json.loads(session.get_modelmeta().custom_metadata_map["pixels"])["ranges"]) == ["uint16 2 channels"]

    tifffile.imwrite(tmp_path / "bright.tif", pixels + 5000, photometric="minisblack", planarconfig="contig")
    predictor(tmp_path / "bright.tif")
    assert "mostly white in the model's intensity range" in capsys.readouterr().err
    command("inspect", labels, "--preview", previews := tmp_path.with_name(f"{tmp_path.name} previews"))
    assert np.array_equal(Image.open(previews / "3.png"), predictor.read(dict(img_path=tmp_path / "3.tif")))
