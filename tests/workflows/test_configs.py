"""Every shipped config builds, and every benchmark trains, on miniature trees in the true layouts."""

import json
import shutil
from functools import cache

import miniatures
import pytest
import torch
from miniatures import CONFIGS
from mmengine.config import ConfigDict
from runs import FEW_ROIS, THIN_DETECTOR, THIN_REGRESSOR

from mmda.cli import train
from mmda.data.synthetic.cells import write_cells
from mmda.engine.config import read_config
from mmda.engine.plan import plan_stages
from mmda.registry import HOOKS, MODELS

RECIPES = sorted(path for path in CONFIGS.rglob("*.py") if "_base_" not in path.parts)
BENCHMARKS = sorted((CONFIGS / "_base_/benchmarks").glob("*.py"))


def objects(*names, prefix=""):
    return {
        f"{prefix}{i}.jpg": [(name, 10 * n + 4, 8, 10 * n + 40, 50) for n, name in enumerate(names)] for i in range(4)
    }


@pytest.fixture(scope="module")
def home(tmp_path_factory, cityscapes, fog, cells):
    """A folder in which every config's own data_root exists."""
    home = tmp_path_factory.mktemp("home")
    data = home / "data"
    for source, place in [(cityscapes, "data/cityscapes"), (cells, "data/cells"), (cells, "work_dirs/demo/data/cells")]:
        shutil.copytree(source, home / place)
    shutil.copytree(fog, home / "work_dirs/demo/data/fog")
    write_cells(data / "cells", "T2", images=10)
    for year in ("2007", "2012"):
        miniatures.voc(data / f"VOCdevkit/VOC{year}", objects("cat", "sofa"), trainval="012")
    for art in ("clipart", "watercolor", "comic"):
        miniatures.voc(data / art, objects("cat"), train="01", test="2", extra="3")
    miniatures.voc(data / "sim10k/VOC2012", objects("car", "motorbike"), trainval10k="0123")
    miniatures.kitti(data / "kitti", objects("Car", "Van"))
    for split in ("train", "val"):
        miniatures.bdd(data / "bdd100k", objects("pedestrian", "traffic light") | objects("car", prefix="night"), split)
    miniatures.real_pairs(data)
    miniatures.ucsd(data / "ucsd")
    miniatures.leaves(data / "leaves")
    return home


@cache
def build_model(cfg):
    """Once for each distinct model, and the large detectors without their weights."""
    with torch.device("meta" if "detector" in cfg else "cpu"):
        model = MODELS.build(ConfigDict(json.loads(cfg)))
    assert not any(getattr(module, "uncovered", None) for module in model.modules())


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_every_config_builds(recipe, home, monkeypatch):
    monkeypatch.chdir(home)
    for stage in plan_stages(read_config(recipe, dict(work_dir="unused", k=2))):
        build_model(json.dumps(stage.cfg["model"]))
        assert all(HOOKS.build(hook) for hook in stage.cfg["custom_hooks"])
    assert stage.cfg["test_dataloader"]


@pytest.mark.parametrize("benchmark", BENCHMARKS, ids=lambda path: path.stem)
def test_every_benchmark_trains(benchmark, home, tmp_path, monkeypatch):
    """With the small networks, since the data is what differs."""
    monkeypatch.chdir(home)
    detects = "ap_rule" in read_config(benchmark)
    parts = ["detectors/faster-rcnn_r18", "methods/cctf", "runtime/detection_laptop"]
    parts = parts if detects else ["regressors/r18", "methods/label_gap", "runtime/counting_laptop"]
    recipe = miniatures.write(
        tmp_path / "recipe.py", f"_base_ = {[str(benchmark), *(f'mmda::_base_/{p}.py' for p in parts)]}"
    )
    options = ["pretrained=None", "k=2", *(THIN_DETECTOR if detects else THIN_REGRESSOR)]
    train.main([str(recipe), "--smoke", f"--work-dir={tmp_path}", "--cfg-options", *options])
    assert ("AP50" if detects else "MSE") in json.loads((tmp_path / "results.json").read_text())["metrics"]
    assert len(benchmark.read_text().splitlines()) <= 15


@pytest.mark.parametrize(
    "recipe",
    [
        pytest.param("cctf/faster-rcnn_r101_voc2clipart.py", marks=pytest.mark.slow),
        pytest.param("cctf/faster-rcnn_r50-fpn_city2foggy.py", marks=pytest.mark.slow),
        "cctf/fcos_r18_pbc2bccd.py",
        "mean_teacher/mean-teacher_fcos_r18_pbc2bccd.py",
        pytest.param("mean_teacher/mean-teacher_deformable-detr_r50_city2foggy.py", marks=pytest.mark.slow),
        "mean_teacher/mean-teacher_faster-rcnn_dinov2-s_city2foggy.py",
    ],
)
def test_the_other_detectors_train_and_predict(recipe, home, tmp_path, monkeypatch):
    monkeypatch.chdir(home)
    options = ["pretrained=None", "stages.burn_in=None"]
    options += FEW_ROIS if "rcnn" in recipe else []
    train.main([str(CONFIGS / recipe), "--smoke", f"--work-dir={tmp_path}", "--cfg-options", *options])
    assert "AP50" in json.loads((tmp_path / "results.json").read_text())["metrics"]
    assert "after adapt" in (tmp_path / "report.html").read_text()
    shutil.rmtree(tmp_path)


def test_config_names_are_unique():
    """mim finds a config by its file name alone."""
    names = [path.name for path in CONFIGS.rglob("*.py")]
    assert len(names) == len(set(names))
