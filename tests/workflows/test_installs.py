"""The commands that users type, outside the checkout, for each way of installing."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from miniatures import REPO
from runs import THIN_DETECTOR

CONFIG = "configs/cctf/faster-rcnn_vgg16_city2foggy.py"


def call(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def install(kind, folder):
    """A new environment that borrows this one's dependencies."""
    source = folder / "source"
    source.mkdir()
    for name in ("mmda", "configs", "tools"):
        shutil.copytree(REPO / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(REPO / name, source)
    venv.create(folder / "env")
    (site,) = (folder / "env").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(Path(sysconfig.get_path("purelib"), "distutils-precedence.pth"), site)  # setuptools' own hook.
    python = folder / "env/bin/python"
    alone = ["--no-deps", "--no-build-isolation"]
    if kind == "wheel":
        call(sys.executable, "-m", "pip", "wheel", *alone, source, cwd=folder)
    if kind == "git":
        for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m source"):
            call("git", *command.split(), cwd=source)
    what = {"wheel": list(folder.glob("*.whl")), "git": [f"git+{source.as_uri()}"], "editable": ["-e", source]}[kind]
    call(python, "-m", "pip", "install", "--ignore-installed", *alone, *what, cwd=folder)
    if kind != "editable":
        shutil.rmtree(source)
    location = call(python, "-c", "import mmda; print(mmda.__file__)", cwd=folder)
    assert location.startswith(str(source if kind == "editable" else site))
    return python


def assert_detect_runs(python, fog, folder):
    data = ["--source", fog / "clear/train.json", "--target", fog / "foggy/train", "--work-dir", "adapted"]
    small = ["--network", "resnet", "--smoke", "--cfg-options", "pretrained=None", *THIN_DETECTOR]
    call(python, "-m", "mmda", "detect", *data, *small, cwd=folder)
    assert (folder / "adapted/model.pth").exists() and (folder / "adapted/report.html").exists()


def test_detect_and_the_papers_recipe_run_from_a_wheel(cityscapes, fog, tmp_path):
    python = install("wheel", tmp_path)
    assert_detect_runs(python, fog, tmp_path)
    common = ["--data-root", cityscapes, "--smoke"]
    call(python, "-m", "mim", "train", "mmda", CONFIG, *common, cwd=tmp_path)
    run = tmp_path / "work_dirs/faster-rcnn_vgg16_city2foggy"
    results = json.loads((run / "results.json").read_text())
    assert list(results["stages"]) == ["burn_in", "adapt"]
    output = call(python, REPO / "tools/test.py", REPO / CONFIG, run / "model.pth", *common, cwd=tmp_path)
    assert f"AP50/car: {results['metrics']['AP50/car']:.4f}" in output
    shutil.rmtree(run)


@pytest.mark.parametrize("kind", [pytest.param("git", marks=pytest.mark.slow), "editable"])
def test_a_users_config_inherits_from_the_package(kind, fog, tmp_path):
    python = install(kind, tmp_path)
    if kind == "git":
        assert_detect_runs(python, fog, tmp_path)
    (tmp_path / "mine.py").write_text(f"_base_ = 'mmda::cctf/faster-rcnn_r18_clear2fog.py'\ndata_root = {str(fog)!r}\n")
    call(python, "-m", "mim", "train", "mmda", "mine.py", "--smoke", cwd=tmp_path)
    by_name = ["faster-rcnn_r18_clear2fog.py", "--checkpoint", "work_dirs/mine/model.pth", "--data-root", fog]
    assert "AP50/disc" in call(python, "-m", "mim", "test", "mmda", *by_name, cwd=tmp_path)
