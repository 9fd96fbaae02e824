"""A second run on corrected labels, and on the 8-bit copies that ``suggest`` makes of 16-bit images."""

import numpy as np
import pytest
import tifffile
import torch
import torchvision
from miniatures import write
from PIL import Image
from runs import THIN_DETECTOR
from test_api import THIN

import mmda
from mmda.api.model_pixels import following_model
from mmda.api.recipes import TrainingOptions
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


@pytest.mark.parametrize(("gain", "offset", "is_kept"), [(0.5, 4700, True), (1, 3000, False), (0.02, 9100, False)])
def test_a_few_originals_keep_the_range_if_they_show_well_in_it(home, tmp_path, gain, offset, is_kept):
    tifffile.imwrite(tmp_path / "0.tif", (tifffile.imread(home / "deep/0.tif") * gain + offset).astype(np.uint16))
    stored, request = mmda.Predictor(home / "first").pixels, TrainingOptions(work_dir=tmp_path / "run")
    _, ranges = following_model(request, stored, labelled(tmp_path, "*.tif"), are_few=True)
    assert ranges == (stored["ranges"] if is_kept else {})
    assert following_model(request, stored, tmp_path / "0.tif", are_few=False)[1] == {}


def test_a_label_of_a_class_that_the_labels_lacked_repeats_only_the_last_stage(fog, tmp_path):
    data = dict(source=fog / "clear/train.json", target=fog / "foggy/train", labels=tmp_path / "labels.csv")
    steps = {"stages.burn_in.train_cfg.max_iters": 1, "train_cfg.max_iters": 1, "batch_size": 1, "selection.size": 1}
    options = dict(network="resnet", zoom=1, cfg_options=THIN | steps | dict(pretrained=None, teacher_checks=1))
    for names in (["triangle", "square"], ["triangle", "disc", "square"]):
        rows = [f"{fog}/foggy/test/0000.png,{4 + 30 * i},4,{30 + 30 * i},30,{name}" for i, name in enumerate(names)]
        write(data["labels"], "\n".join(["image,xmin,ymin,xmax,ymax,class", *rows]))
        run = mmda.detect(**data, **options, public_detector="none", work_dir=tmp_path / "run")
        assert run.predictor.classes == ["disc", "square", "triangle"]
    assert [path.name for path in tmp_path.glob("run/previous.*/*/")] == ["tune"]
