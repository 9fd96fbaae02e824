import json
import pickle
import shutil

import pytest
import torch
from building import FOG_CCTF
from miniatures import CONFIGS, write

from mmda.cli import test, train
from mmda.detection import AP50Metric, TeacherEMAHook
from mmda.engine.checkpoints import read_weights

SHORT = [
    "pretrained=None",
    "batch_size=2",
    "train_cfg.max_iters=4",
    "stages.burn_in.train_cfg.max_iters=2",
    "default_hooks.checkpoint.interval=2",
    "default_hooks.logger.interval=1",
]


def run(fog, folder, *flags, options=(), config=FOG_CCTF):
    train.main([str(config), f"--data-root={fog}", f"--work-dir={folder}", *flags, "--cfg-options", *SHORT, *options])
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def finished(fog, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, run(fog, folder)


def test_a_run_leaves_scores_weights_and_a_log_of_pseudo_boxes(finished):
    folder, results = finished
    assert [(name, stage["iterations"]) for name, stage in results["stages"].items()] == [("burn_in", 2), ("adapt", 4)]
    assert set(results["metrics"]) == {"AP50", "AP50/disc", "AP50/square", "AP50/triangle"}
    assert read_weights(folder / "model.pth")[1]["dataset_meta"]["classes"] == ("disc", "square", "triangle")
    assert "pseudo_boxes: " in next(folder.glob("adapt/*/*.log")).read_text()


def test_adaptation_starts_from_the_burn_in(finished):
    start, end = (read_weights(finished[0] / stage / "model.pth")[0] for stage in ("burn_in", "adapt"))
    difference = (start["student.rpn_head.rpn_conv.weight"] - end["student.rpn_head.rpn_conv.weight"]).abs().max()
    assert 0 < difference < 1e-3


@pytest.mark.parametrize("checkpoint", ["model.pth", "adapt/iter_2.pth"])
def test_testing_needs_only_the_test_set(finished, fog, tmp_path, checkpoint):
    shutil.copytree(fog / "foggy", tmp_path / "foggy")
    flags = [f"--data-root={tmp_path}", f"--work-dir={tmp_path}", f"--out={tmp_path / 'out.pkl'}", "--show-dir=drawn"]
    test.main([str(FOG_CCTF), str(finished[0] / checkpoint), *flags])
    assert len(pickle.loads((tmp_path / "out.pkl").read_bytes())) == len(list(tmp_path.glob("*/drawn/*"))) == 4


def test_finished_stages_are_skipped_and_can_be_shared(finished, fog, tmp_path):
    folder, results = finished
    assert run(fog, folder) == results
    changes = [f"stages.burn_in.work_dir={folder / 'burn_in'}", "model.objectives.contrastive=None"]
    assert (
        run(fog, tmp_path, options=changes)["stages"]["burn_in"]["seconds"] == results["stages"]["burn_in"]["seconds"]
    )
    assert not (tmp_path / "burn_in").exists()
    assert "contrastive.loss" not in next(tmp_path.glob("adapt/*/*.log")).read_text()


@pytest.mark.parametrize("flag", ["--seed=1", "--smoke"])
def test_another_config_cannot_overwrite_a_run(finished, fog, flag):
    before = (finished[0] / "model.pth").stat().st_mtime_ns
    with pytest.raises(SystemExit, match="another config"):
        run(fog, finished[0], flag)
    assert (finished[0] / "model.pth").stat().st_mtime_ns == before


@pytest.mark.parametrize("name", ["adapt/photo.jpg", "config.py", "results.json", "model.pth", "report.html"])
def test_a_users_files_are_never_overwritten(fog, tmp_path, name):
    file = write(tmp_path / name, "mine")
    with pytest.raises(SystemExit, match="Choose another --work-dir"):
        run(fog, tmp_path, "--smoke")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file] and file.read_text() == "mine"


def test_final_weights_are_safe_after_the_stage_folders_are_deleted(finished, fog, tmp_path):
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("adapt", "burn_in"))
    with pytest.raises(SystemExit, match="another config"):
        run(fog, tmp_path, "--smoke")


def test_a_fault_in_scoring_loses_no_training(fog, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(AP50Metric, "process", lambda *_, **__: 1 / 0)
        run(fog, tmp_path)
    assert "AP50" in run(fog, tmp_path)["stages"]["burn_in"]["metrics"]
    assert "burn_in is already done" in capsys.readouterr().err


def test_changed_labels_are_not_taken_for_the_finished_run(fog, tmp_path):
    data = shutil.copytree(fog, tmp_path / "data")
    run(data, tmp_path / "run", "--smoke")
    assert not run(data, tmp_path / "run")["smoke"]
    content = json.loads((data / "clear/train.json").read_text())
    content["annotations"].pop()
    (data / "clear/train.json").write_text(json.dumps(content))
    with pytest.raises(SystemExit, match="other data"):
        run(data, tmp_path / "run")


def test_an_interrupted_run_resumes_only_when_asked(fog, tmp_path, monkeypatch):
    def interrupt(self, runner, batch_idx, **_):
        if batch_idx == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(TeacherEMAHook, "after_train_iter", interrupt)
        run(fog, tmp_path)
    with pytest.raises(SystemExit, match="--resume"):
        run(fog, tmp_path)
    assert run(fog, tmp_path, "--resume")["stages"]["adapt"]["iterations"] == 4
    assert any("resumed epoch: 0, iter: 2" in log.read_text() for log in tmp_path.glob("adapt/*/*.log"))


def test_a_plain_mmdet_checkpoint_can_replace_burn_in(finished, fog, tmp_path):
    state = read_weights(finished[0] / "model.pth")[0]
    plain = {key.removeprefix("teacher."): value for key, value in state.items() if key.startswith("teacher.")}
    torch.save(dict(state_dict=plain), tmp_path / "plain.pth")
    changes = ["stages.burn_in=None", f"load_from={tmp_path / 'plain.pth'}", "optim_wrapper.optimizer.lr=0"]
    train.main([str(FOG_CCTF), f"--data-root={fog}", f"--work-dir={tmp_path}", "--smoke", "--cfg-options", *changes])
    loaded = read_weights(tmp_path / "model.pth")[0]
    for network in ("student", "teacher"):
        assert torch.equal(loaded[f"{network}.rpn_head.rpn_conv.weight"], plain["rpn_head.rpn_conv.weight"])


def test_a_missing_dataset_gets_the_layout_before_any_training(cityscapes, tmp_path):
    root = shutil.copytree(cityscapes, tmp_path / "city", ignore=shutil.ignore_patterns("leftImg8bit_foggy"))
    config = CONFIGS / "cctf/faster-rcnn_vgg16_city2foggy.py"
    with pytest.raises(SystemExit, match=r"(?s)foggy/train does not exist.*cityscapes-dataset\.com.*gtFine/"):
        train.main([str(config), f"--data-root={root}", f"--work-dir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


def test_a_config_that_cannot_train_names_what_it_lacks(fog, tmp_path):
    with pytest.raises(SystemExit, match="has no optim_wrapper"):
        run(fog, tmp_path, options=["stages.adapt.optim_wrapper=None"])


def test_a_checkpoint_with_its_classes_in_another_order_is_refused(finished, fog, tmp_path):
    meta = dict(dataset_meta=dict(classes=("Triangle", "square", "disc")))
    torch.save(dict(state_dict=read_weights(finished[0] / "model.pth")[0], meta=meta), tmp_path / "other.pth")
    with pytest.raises(SystemExit, match=r"Set classes=\['Triangle', 'square', 'disc'\]"):
        run(fog, tmp_path / "run", options=[f"load_from={tmp_path / 'other.pth'}"])
