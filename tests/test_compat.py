import os
import subprocess
import sys

import pytest
import torch
import torchvision
from miniatures import REPO
from mmcv import ops

from mmda.compat import has_compiled_ops


def python(code, **env):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | env)


def test_nms_honours_the_pixel_offset():
    boxes, scores = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2]]), torch.tensor([0.5, 0.9])
    assert ops.nms(boxes, scores, 0.4)[1].tolist() == [1, 0]  # IoU 1/3
    assert ops.nms(boxes, scores, 0.4, offset=1)[1].tolist() == [1]  # IoU 1/2


@pytest.mark.parametrize(("sampling_ratio", "aligned"), [(0, True), (2, False)])
def test_roi_align_has_torchvisions_values_and_gradients(sampling_ratio, aligned):
    features = torch.randn(2, 3, 9, 11).contiguous(memory_format=torch.channels_last).requires_grad_()
    rois = torch.tensor([[0, 1.5, 2, 17, 12], [1, 0, 0, 30, 9]])
    actual = ops.RoIAlign((2, 3), 0.5, sampling_ratio, aligned=aligned)(features, rois)
    expected = torchvision.ops.roi_align(features, rois, (2, 3), 0.5, sampling_ratio, aligned)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), features) for out in (actual, expected)))


@pytest.mark.skipif(has_compiled_ops(), reason="mmcv has its own ops")
def test_other_ops_are_named_when_called():
    with pytest.raises(NotImplementedError, match="softnms"):
        ops.soft_nms(torch.zeros(1, 4), torch.zeros(1))


def test_compiled_ops_are_left_alone(tmp_path):
    (tmp_path / "mmcv").mkdir()
    (tmp_path / "mmcv/__init__.py").touch()
    (tmp_path / "mmcv/_ext.py").write_text("nms = 'real'")
    assert python("import mmda, mmcv._ext; print(mmcv._ext.nms)", PYTHONPATH=str(tmp_path)).stdout == "real\n"


def test_mmdet_imports_beside_transformers_5(tmp_path):
    # mmpretrain decides by the installed version alone, and its multimodal models then fail to import.
    (tmp_path / "transformers-5.0.0.dist-info").mkdir()
    (tmp_path / "transformers-5.0.0.dist-info/METADATA").write_text("Name: transformers\nVersion: 5.0.0\n")
    result = python("import mmda, mmdet.models, mmpretrain.models", PYTHONPATH=str(tmp_path))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("script", ["tools/train.py", "tools/test.py", "mmda/__main__.py"])
def test_help_imports_no_torch(script):
    command = ["-m", "mmda"] if script.startswith("mmda") else [REPO / script]
    result = subprocess.run([sys.executable, "-X", "importtime", *command, "-h"], capture_output=True, text=True)
    assert "usage:" in result.stdout
    assert "--gpus" not in result.stdout  # mim would then pass it on
    assert "torch" not in {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
