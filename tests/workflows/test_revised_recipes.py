"""A recipe whose later stages depend on what the burn-in's model finds."""

import pytest
from mmengine.config import DictAction
from runs import DETECTION

from mmda.api.recipes import TrainingOptions, run_recipe
from mmda.engine import stages

BASES = ["detectors/faster-rcnn_r18", "benchmarks/clear2fog", "methods/mean_teacher", "runtime/detection_laptop"]


@pytest.mark.parametrize("smoke", [False, True])
def test_each_stage_trains_once_and_the_revised_run_is_reused(smoke, fog, tmp_path, monkeypatch, capsys):
    build, trained = stages.training_runner, []
    monkeypatch.setattr(stages, "training_runner", lambda *args: trained.append(args[2]) or build(*args))
    changes = {key: DictAction._parse_iterable(value) for key, value in (entry.split("=") for entry in DETECTION)}
    changes |= {"pretrained": None, "batch_size": 1, "stages.burn_in.train_cfg.max_iters": 1, "datasets.test.limit": 1}
    options = TrainingOptions(work_dir=tmp_path, data_root=fog, smoke=smoke, cfg_options=changes)

    def revise(burn_in):
        assert (burn_in.folder / "model.pth").exists()
        return dict(stages=dict(adapt=dict(train_cfg=dict(max_iters=2))))

    results = run_recipe(BASES, {}, options, revise=revise).results["stages"]
    assert trained == ["burn_in", "adapt"] and results["adapt"]["iterations"] == 2
    assert "AP50" in results["burn_in"]["metrics"] and "already done" not in capsys.readouterr().err
    run_recipe(BASES, {}, options, revise=revise)
    assert trained == ["burn_in", "adapt"] * (2 if smoke else 1) and not list(tmp_path.glob("previous.*"))
