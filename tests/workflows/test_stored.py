"""What each format version stored still opens. tests/stored/make_examples.py wrote the examples."""

import json
import shutil

import numpy as np
import pytest
import torch
from miniatures import REPO
from stored.make_examples import numbers, write_data

import mmda
from mmda.cli import train
from mmda.compat.old_torch import HAS_FUSED_OPTIMIZERS
from mmda.engine.checkpoints import FORMAT_VERSION, read_weights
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


@pytest.mark.skipif(not HAS_FUSED_OPTIMIZERS, reason="the examples hold a fused optimiser")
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
    weights = (read_weights(run / "model.pth")[0] for run in (example / "run", tmp_path / "again"))
    torch.testing.assert_close(*weights, rtol=0.05, atol=0.05)


def test_a_newer_format_is_refused(tmp_path):
    torch.save(dict(state_dict={}, meta=dict(mmda_format=FORMAT_VERSION + 1)), tmp_path / "model.pth")
    (tmp_path / "results.json").write_text(json.dumps(dict(smoke=False, format_version=FORMAT_VERSION + 1)))
    for read, name in ((read_weights, "model.pth"), (read_record, "results.json")):
        with pytest.raises(InputError, match="newer mmda"):
            read(tmp_path / name)
