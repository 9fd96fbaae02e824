"""A second run on the 8-bit copies that ``suggest`` makes of 16-bit images."""

import numpy as np
import pytest
import tifffile
import torch
import torchvision
from miniatures import write
from PIL import Image
from runs import THIN_DETECTOR

import mmda
from mmda.cli.main import main
from mmda.engine.checkpoints import read_weights
from mmda.registry import DATASETS


def command(*arguments):
    main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def home(fog, tmp_path_factory):
    home = tmp_path_factory.mktemp("loop")
    (home / "deep").mkdir()
    for number, path in enumerate(sorted((fog / "foggy/train").iterdir())[:3]):
        tifffile.imwrite(home / f"deep/{number}.tif", np.asarray(Image.open(path).convert("L")) * np.uint16(3) + 9000)
    data = ["--source", fog / "clear/train.json", "--target", home / "deep", "--network=resnet"]
    command(
        "detect", *data, "--work-dir", home / "first", "--smoke", "--cfg-options", "pretrained=None", *THIN_DETECTOR
    )
    torch.save(torchvision.models.resnet18().state_dict(), weights := home / "r18.pth")
    options = ["--model", home / "first", "--k=2", "--format=csv", "--pretrained", weights]
    command("suggest", home / "deep", *options, "--out", f"{home}/corrected/")
    return home


def labelled(folder, pattern, columns="image,xmin,ymin,xmax,ymax,class", row="4,4,30,30,car"):
    rows = [f"{path.relative_to(folder)},{row}" for path in sorted(folder.glob(pattern))]
    return write(folder / "labels.csv", "\n".join([columns, *rows]))


def test_the_second_model_keeps_the_first_ones_intensity_range(home):
    labels = labelled(home / "corrected", "images/*.png")
    mmda.detect(model=home / "first", labels=labels, method="fine_tune", work_dir=home / "second", smoke=True)
    first, second = (read_weights(home / run / "model.pth")[1]["pixels"] for run in ("first", "second"))
    assert first["ranges"] and second == first


def test_a_detector_is_not_scored_on_the_originals_of_its_labels(home):
    data = dict(labels=labelled(home / "corrected", "images/*.png"), val=labelled(home / "deep", "*.tif"))
    with pytest.raises(mmda.InputError, match=r"2 image\(s\) of --val are also in --labels"):
        mmda.detect(model=home / "first", **data, method="fine_tune", work_dir=home / "refused", smoke=True)


def test_nor_is_a_counter(home):
    copies, originals = (
        dict(type="mmda.CountedImages", path=labelled(home / folder, pattern, "image,count", "3"))
        for folder, pattern in (("corrected", "images/*.png"), ("deep", "*.tif"))
    )
    assert len(DATASETS.build(originals)) == 3 and len(DATASETS.build(dict(originals, exclude=copies))) == 1
