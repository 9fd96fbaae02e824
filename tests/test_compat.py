import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision
from miniatures import REPO, write
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

import mmda
from mmda.compat import has_compiled_ops
from mmda.compat.allocator import release_freed_memory
from mmda.compat.ops import StandInOps
from mmda.compat.packages import installed_stack
from mmda.deploy import torch_network
from mmda.engine.layout import channels_last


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
    actual = channels_last(ops.RoIAlign((2, 3), 0.5, sampling_ratio, aligned=aligned))(features, rois)
    expected = torchvision.ops.roi_align(features, rois, (2, 3), 0.5, sampling_ratio, aligned)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), features) for out in (actual, expected)))


def values_and_gradients(function, *inputs):
    output = function(*inputs)
    return output, torch.autograd.grad(output.square().sum(), [tensor for tensor in inputs if tensor.requires_grad])


@pytest.fixture
def stand_ins(monkeypatch):
    """Puts the stand-ins behind mmcv's functions, as on a GPU with no compiled ops."""

    def install():
        for name in ("nms", "roi_align", "focal_loss", "multi_scale_deform_attn"):
            monkeypatch.setattr(sys.modules[f"mmcv.ops.{name}"], "ext_module", StandInOps("mmcv._ext"))

    return install


def test_the_focal_loss_is_mmdets_own(stand_ins):
    stand_ins()
    logits, labels = torch.randn(9, 3, requires_grad=True), torch.arange(9) % 4
    ours = values_and_gradients(lambda x: ops.sigmoid_focal_loss(x, labels, 2.0, 0.3, None, "none"), logits)
    targets = torch.nn.functional.one_hot(labels)[:, :3]
    theirs = values_and_gradients(lambda x: py_sigmoid_focal_loss(x, targets, None, 2.0, 0.3, "none"), logits)
    torch.testing.assert_close(ours, theirs)


def test_deformable_attention_has_the_gradients_of_its_values(stand_ins):
    stand_ins()
    shapes, starts = torch.tensor([[3, 2], [1, 2]]), torch.tensor([0, 6])
    inputs = [
        torch.rand(size).double().requires_grad_() for size in ((1, 8, 2, 2), (1, 3, 2, 2, 2, 2), (1, 3, 2, 2, 2))
    ]
    attend = sys.modules["mmcv.ops.multi_scale_deform_attn"].MultiScaleDeformableAttnFunction.apply
    assert torch.autograd.gradcheck(lambda value, *points: attend(value, shapes, starts, *points, 64), inputs)


@pytest.mark.skipif(not has_compiled_ops(), reason="needs an mmcv with compiled ops")
@pytest.mark.parametrize(("offset", "sampling_ratio", "aligned"), [(0, 0, True), (1, 2, False), (0, 1, True)])
def test_the_stand_ins_agree_with_the_compiled_ops(stand_ins, offset, sampling_ratio, aligned):
    corners = torch.rand(300, 2) * 60 - 5
    boxes, scores = torch.cat([corners, corners + 2 + torch.rand(300, 2) * 20], 1), torch.rand(300)
    features, rois = torch.randn(2, 3, 16, 16, requires_grad=True), torch.cat([scores.round()[:, None], boxes], 1)

    def results():
        pooled = values_and_gradients(ops.RoIAlign(7, 0.25, sampling_ratio, aligned=aligned), features, rois)
        return ops.nms(boxes, scores, 0.3, offset), pooled

    compiled = results()
    stand_ins()
    torch.testing.assert_close(results(), compiled, rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(not has_compiled_ops(), reason="needs an mmcv with compiled ops")
def test_other_compiled_layers_survive_the_layout():
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), ops.ModulatedDeformConv2dPack(4, 4, 3))
    images = torch.randn(2, 3, 9, 9, requires_grad=True)
    expected = values_and_gradients(network, images)
    torch.testing.assert_close(values_and_gradients(channels_last(network), images), expected, rtol=1e-4, atol=1e-4)


def test_two_releases_in_one_folder_are_named_before_anything_fails(tmp_path):
    other = "mmdet" if "onedl-mmdetection" in installed_stack() else "onedl-mmdetection"
    write(tmp_path / f"{other.replace('-', '_')}-3.3.0.dist-info/METADATA", f"Name: {other}\nVersion: 3.3.0\n")
    result = python(
        "from mmda.cli.main import main; main(['predict', '.', '.', '--out', 'c.json'])", PYTHONPATH=str(tmp_path)
    )
    assert result.stderr.startswith(
        "error: onedl-mmdetection and mmdet overwrite each other's files. Run `pip uninstall"
    )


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


def test_memory_is_released_only_once_images_have_come_in_many_sizes(monkeypatch):
    releases = []
    monkeypatch.setattr(torch_network, "release_freed_memory", lambda: releases.append(release_freed_memory()))
    network = mmda.Predictor(REPO / "tests/stored/v2/detect/run").network
    for width in [64] * 9 + list(range(64, 72)):
        network.unscaled([np.zeros((64, width, 3), np.uint8)])
    assert not releases
    network.unscaled([np.zeros((64, width, 3), np.uint8) for width in (72, 64)])
    assert len(releases) == 2
