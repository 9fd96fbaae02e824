"""No weights file runs code, whichever loader opens it."""

import io
import os
import pickle
import tarfile
import zipfile

import pytest
import torch
from building import FOG_CCTF
from mmengine.logging import HistoryBuffer

from mmda.cli import test, train
from mmda.engine.checkpoints import read_weights
from mmda.errors import InputError


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def write_trap(path, trace, kind="zip"):
    """A file that makes the folder `trace` if it is unpickled."""
    content = dict(state_dict={}, meta=dict(epoch=0, iter=1), extra=Call(os.mkdir, str(trace)))
    if kind == "tar":
        with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
            member = tarfile.TarInfo("storages")
            member.size = len(pickled := pickle.dumps(content))
            archive.addfile(member, io.BytesIO(pickled))
    else:
        torch.save(content, path, _use_new_zipfile_serialization=kind == "zip")
    return path


@pytest.mark.parametrize("zipped", [True, False])
def test_an_mmengine_checkpoint_opens_without_its_log_history(tmp_path, zipped):
    history = dict(log_scalars={"train/loss": HistoryBuffer([1.0], [1])})
    content = dict(state_dict={"module.w": torch.ones(1)}, meta=dict(iter=3), message_hub=history)
    content["plain"] = {1}, torch.float32, torch.device("cpu")
    torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    assert read_weights(tmp_path / "a.pth") == ({"w": torch.ones(1)}, dict(iter=3))


@pytest.mark.parametrize("kind", ["zip", "legacy", "tar"])
def test_a_weights_file_cannot_run_code(tmp_path, kind):
    with pytest.raises(InputError, match="more than tensors"):
        read_weights(write_trap(tmp_path / "a.pth", tmp_path / "ran", kind))
    assert not (tmp_path / "ran").exists()


def test_torchscript_is_refused(tmp_path):
    torch.save(dict(w=torch.ones(1)), tmp_path / "a.pth")
    with zipfile.ZipFile(tmp_path / "a.pth", "a") as archive:  # By this entry, torch tells a scripted model.
        archive.writestr("a/constants.pkl", pickle.dumps(()))
    with pytest.raises(InputError, match="more than tensors"):
        read_weights(tmp_path / "a.pth")


@pytest.mark.parametrize("way", ["load_from", "pretrained", "init_cfg", "resume", "test"])
def test_no_way_into_a_run_unpickles(fog, tmp_path, way):
    trap = write_trap(tmp_path / "trap.pth", tmp_path / "ran")
    flags = [f"--data-root={fog}", f"--work-dir={tmp_path / 'run'}", "--cfg-options", "pretrained=None"]
    if way == "init_cfg":
        flags += ["detector.backbone.init_cfg.type=Pretrained", f"detector.backbone.init_cfg.checkpoint={trap}"]
    elif way == "resume":
        with pytest.raises(SystemExit, match="micro_batches"):
            train.main([str(FOG_CCTF), *flags, "micro_batches=0"])
        trap.rename(tmp_path / "run/burn_in/iter_1.pth")
        flags.insert(0, "--resume")
    elif way != "test":
        flags.append(f"{way}={trap}")
    with pytest.raises(SystemExit, match="more than tensors"):
        test.main([str(FOG_CCTF), str(trap), *flags]) if way == "test" else train.main([str(FOG_CCTF), *flags])
    assert not (tmp_path / "ran").exists()
