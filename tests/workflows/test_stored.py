"""What each format version stored still opens. tests/stored/make_examples.py wrote the examples."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import CONFIGS, REPO, write
from mmengine.config import Config
from stored.make_examples import numbers, write_data

import mmda
from mmda.cli import train
from mmda.data import datasets
from mmda.engine.checkpoints import FORMAT_VERSION, read_weights
from mmda.engine.config import read_config, without_keys
from mmda.engine.plan import plan_stages
from mmda.engine.stages import StagedRunner
from mmda.engine.unpickling import load_plain
from mmda.engine.workdir import read_record
from mmda.errors import InputError

EXAMPLES = [
    pytest.param(REPO / f"tests/stored/v{version}/{task}", id=f"v{version}-{task}")
    for version in range(1, FORMAT_VERSION + 1)
    for task in ("detect", "count")
]


@pytest.mark.parametrize("kind", ["run", "export"])
@pytest.mark.parametrize("example", EXAMPLES)
def test_a_stored_model_predicts_what_it_did(example, kind):
    (prediction,) = mmda.Predictor(example / kind)(example.parent / "image.png")
    np.testing.assert_allclose(numbers(prediction), json.loads((example / "predicted.json").read_text()), atol=1e-2)


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_stored_checkpoint_trains_on_to_the_stored_results(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path)
    command = [str(example / "run/config.py"), "--work-dir=again", "--resume"]
    with pytest.raises(SystemExit, match="micro_batches"):  # A start that saves nothing.
        train.main([*command, "--cfg-options", "micro_batches=0"])
    iteration = load_plain(example / "checkpoint.pth")["meta"]["iter"]
    shutil.copy(example / "checkpoint.pth", f"again/train/iter_{iteration}.pth")
    train.main(command)
    stored, again = (read_record(run / "results.json") for run in (example / "run", tmp_path / "again"))
    assert again["stages"]["train"]["iterations"] == [*stored["stages"].values()][-1]["iterations"]
    assert stored["metrics"].keys() <= again["metrics"].keys()
    old, new = (read_weights(run / "model.pth")[0] for run in (example / "run", tmp_path / "again"))
    new.pop("data_preprocessor.stateful_steps.0.ground_counts", None)  # The examples lack the palette's tally.
    torch.testing.assert_close(old, new, rtol=0.05, atol=0.05)


def test_a_version_1_stage_is_recognised_without_its_fused_optimiser(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path)
    cfg = read_config(CONFIGS / "cctf/faster-rcnn_r18_clear2fog.py", dict(data_root="", work_dir="run"))
    stage, unfused = (plan_stages(Config(top))[-1] for top in (cfg.to_dict(), without_keys(cfg.to_dict(), ["fused"])))
    assert stage.version_1_fingerprint() != unfused.version_1_fingerprint()
    assert stage.matches(dict(format_version=1, fingerprint=unfused.version_1_fingerprint()))


def test_a_newer_format_is_refused(tmp_path):
    torch.save(dict(state_dict={}, meta=dict(mmda_format=FORMAT_VERSION + 1)), tmp_path / "model.pth")
    (tmp_path / "results.json").write_text(json.dumps(dict(smoke=False, format_version=FORMAT_VERSION + 1)))
    for read, name in ((read_weights, "model.pth"), (read_record, "results.json")):
        with pytest.raises(InputError, match="newer mmda"):
            read(tmp_path / name)


VERSION_1_FINGERPRINTS = {
    "cctf/faster-rcnn_r18_clear2fog.py": "197c683d9526d228671bbac264a90d60b3657cd03960f370f286388b004aa96b",
    "local_sum/local-sum_r18_cells_s2t3.py": "7311a14e42205b40284fb7ae586730cbebe193a791ac96c6e5067a3b2fe1684a",
    "label_gap/r18_cells_s2t3.py": "34219d3d0cc92cdfee69696e2b5d9f3dbb0d4f21556ff96550fe659a5b677118",
}  # fmt: skip


@pytest.mark.skipif(torch.cuda.is_available(), reason="the settings follow the machine")
@pytest.mark.parametrize("recipe", VERSION_1_FINGERPRINTS)
def test_a_version_1_work_directory_is_recognised_and_keeps_its_files(recipe, tmp_path, monkeypatch):
    """The digests are those that version 1 gave the last stage, with paths left relative."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets, "absolute_path", Path)
    write_data(tmp_path)
    runner = StagedRunner(read_config(CONFIGS / recipe, dict(data_root="", work_dir="run", k=4)))
    last = plan_stages(runner.cfg)[-1]
    record = dict(fingerprint=VERSION_1_FINGERPRINTS[recipe], smoke=False, done=True, format_version=1)
    write(last.folder / "stage.json", json.dumps(record))
    write(tmp_path / "run/results.json", json.dumps(dict(smoke=False, stages={last.name: record}, format_version=1)))
    weights, edited = write(last.folder / "model.pth", "weights"), write(tmp_path / "run/config.py", "edited")
    runner.clear_the_way()
    assert weights.exists() and edited.read_text() == (tmp_path / "run/previous.1/config.py").read_text()
