import pytest
import safetensors.torch
import torch
import torchvision
from miniatures import CONFIGS

from mmda.engine.config import read_config
from mmda.engine.pretrained import load_pretrained
from mmda.errors import InputError
from mmda.files import atomic
from mmda.registry import MODELS


def backbone(name):
    return MODELS.build(read_config(CONFIGS / f"_base_/detectors/faster-rcnn_{name}.py").detector.backbone)


def with_random_statistics(network):
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.01), module.weight.data.uniform_(0.5, 1)
    return network.eval()


def vgg_features(batch_norm):
    layers = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"], batch_norm)
    return with_random_statistics(torch.nn.ModuleDict(dict(features=layers)))


def test_vgg16_bn_computes_what_torchvisions_does(tmp_path):
    theirs, ours, images = vgg_features(batch_norm=True), backbone("vgg16"), torch.randn(1, 3, 64, 64)
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "vgg.safetensors")
    load_pretrained(ours, str(tmp_path / "vgg.safetensors"))
    ours.eval()
    torch.testing.assert_close(ours(images)[-1], theirs["features"](images))


def test_resnet101_computes_what_torchvisions_does(tmp_path):
    theirs, ours = with_random_statistics(torchvision.models.resnet101()), backbone("r101")
    torch.save(theirs.state_dict(), tmp_path / "r101.pth")
    load_pretrained(ours, str(tmp_path / "r101.pth"))
    ours.eval()
    images = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(ours(images)[-1], torch.nn.Sequential(*list(theirs.children())[:7])(images))


def test_weights_that_do_not_fill_the_backbone_stop_the_run(tmp_path):
    torch.save(vgg_features(batch_norm=False).state_dict(), tmp_path / "vgg.pth")
    with pytest.raises(InputError, match="without BN"):
        load_pretrained(backbone("vgg16"), str(tmp_path / "vgg.pth"))
    state = torchvision.models.resnet18().state_dict()
    del state["layer2.0.bn1.running_var"]
    torch.save(state, tmp_path / "r18.pth")
    with pytest.raises(InputError, match=r"layer2\.0\.bn1\.running_var"):
        load_pretrained(backbone("r18"), str(tmp_path / "r18.pth"))
    torch.save(torchvision.models.resnet34().state_dict(), tmp_path / "r34.pth")
    with pytest.raises(InputError, match=r"deeper network.*layer1\.2"):
        load_pretrained(backbone("r18"), str(tmp_path / "r34.pth"))
    with pytest.raises(InputError, match="no such weights file"):
        load_pretrained(backbone("r18"), "absent.pth")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic(tmp_path / "a") as partial:
        partial.write_text("ne")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
