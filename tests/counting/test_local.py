"""The sum of local counts, which was the default of version 1."""

import csv
import shutil

import numpy as np
import pytest
import torch
import torchvision
from building import stage_config
from miniatures import CONFIGS, write
from mmengine.structures import BaseDataElement
from PIL import Image
from runs import arguments

import mmda
from mmda.cli import train
from mmda.cli.main import main
from mmda.counting import CountMetric, local
from mmda.engine.checkpoints import read_weights
from mmda.engine.config import read_config
from mmda.engine.plan import plan_stages
from mmda.registry import DATASETS, MODELS

RECIPE = CONFIGS / "local_sum/local-sum_r18_cells_s2t3.py"


@pytest.fixture(scope="module")
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local") / "run"
    train.main(arguments("local_sum", request, folder))
    return folder


def labelled(cfg):
    dataset = DATASETS.build(dict(cfg))
    return {info["img_path"]: info["gt_count"] for info in map(dataset.get_data_info, range(len(dataset)))}


def test_the_loss_weighs_errors_by_the_size_of_the_count(cells):
    model = MODELS.build(stage_config(RECIPE, cells, k=4, **{"model.precision": "fp32", "model.zoom": 1}).model).train()
    model.fit_labels(torch.tensor([0.0, 40]))
    images = torch.randn(2, 3, 32, 48)
    loss = model(images, [BaseDataElement(metainfo=dict(gt_count=n)) for n in (0, 40)], "loss")["loss_count"]
    first, second = model.eval()(images)
    torch.testing.assert_close(loss, (first**2 / 5 + (second - 40) ** 2 / 45) / 2 / 20)


def test_intervals_come_from_labels_that_the_model_had_not_seen(run, cells):
    rehearsal, final = (stage_config(RECIPE, cells, stage, k=4) for stage in (1, 2))
    seen, unseen = labelled(rehearsal.train_dataloader.dataset), labelled(rehearsal.custom_hooks[2].images.dataset)
    assert len(seen) == len(unseen) == 2 and seen | unseen == labelled(final.train_dataloader.dataset)

    counts = np.array([p.count for p in mmda.Predictor(run, weights=run / "rehearse/model.pth")(list(unseen))])
    errors = (counts - list(unseen.values())) / np.sqrt(counts + np.mean(list(seen.values())) / 4)
    factor = read_weights(run / "model.pth")[0]["interval_factor"]
    assert factor == pytest.approx(
        2**-0.25 * 2.92 * np.sqrt(np.mean(errors**2)), rel=1e-2
    )  # Student's t for two errors


def test_the_counts_of_the_k_images_add_up_to_their_labels(run, cells):
    labels = labelled(stage_config(RECIPE, cells, k=4).train_dataloader.dataset)
    predictions = mmda.Predictor(run)(list(labels))
    assert sum(prediction.count for prediction in predictions) == pytest.approx(sum(labels.values()), rel=1e-4)
    for prediction in predictions:
        assert np.sum(prediction.count_map) == pytest.approx(prediction.count, rel=1e-4)
        assert 0 <= prediction.interval[0] < prediction.count < prediction.interval[1]


def test_predict_writes_intervals_and_draws_only_the_count(run, cells, tmp_path):
    flags = ["predict", str(run), str(cells / "T3/images/test"), f"--out={tmp_path / 'out.csv'}"]
    main([*flags, "--intervals", f"--draw={tmp_path / 'drawn'}"])
    header, first, *_ = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[:4] == ["image", "count", "low", "high"] and float(first[2]) < float(first[1]) < float(first[3])
    plain, drawn = (
        Image.open(file).convert("RGB")
        for file in (cells / "T3/images/test" / first[0], tmp_path / f"drawn/{first[0]}.jpg")
    )
    change = np.abs(np.asarray(drawn, float) - np.asarray(plain)).mean(2)
    assert change[:16, :64].mean() > 10 > 3 * change[32:].mean()


@pytest.mark.parametrize("counts", [(-5.5, -3, -4, -6), (0, 0, 0, 0.01)])
def test_labels_may_be_any_real_numbers(counts, request, cells, tmp_path):
    images = sorted((cells / "T3/images/train").iterdir())[:4]
    table = table_of(cells, tmp_path / "k.csv", counts)
    train.main(arguments("local_sum", request, tmp_path / "run", f"datasets.labels.path={table}"))
    assert sum(p.count for p in mmda.Predictor(tmp_path / "run")(images)) == pytest.approx(sum(counts), rel=1e-3)


def table_of(cells, path, counts):
    images = sorted((cells / "T3/images/train").iterdir())
    return write(path, "".join(f"{image},{n}\n" for image, n in zip(images, counts, strict=False)))


@pytest.mark.parametrize("counts", [(0, 0, 0, 0, 0, 0, 7, 9), (0, 7, 0, 9, 0, 0, 0, 0), (9, 0, 7, 0, 0, 0, 0, 0)])
def test_the_order_of_a_table_does_not_decide_its_parts(counts, cells, tmp_path):
    table = dict(type="mmda.CountedImages", path=str(table_of(cells, tmp_path / "k.csv", counts)))
    parts = [[*labelled(dict(table, **part)).values()] for part in (dict(half=0), dict(half=1), dict(spread=3))]
    assert parts == [[9, 0, 0, 0], [7, 0, 0, 0], [9, 0, 0]]


def test_a_corrected_held_out_count_outdates_the_rehearsal(cells, tmp_path):
    fingerprints = []
    for counts in ((40, 30, 20, 10), (40, 31, 20, 10)):
        cfg = read_config(RECIPE)
        labels = {"datasets.labels.path": str(table_of(cells, tmp_path / "k.csv", counts))}
        cfg.merge_from_dict(dict(labels, k=None, data_root=str(cells), work_dir=str(tmp_path)))
        fingerprints.append([stage.fingerprint for stage in plan_stages(cfg)])
    assert [one == other for one, other in zip(*fingerprints, strict=True)] == [True, False, False]


def test_coverage():
    metric = CountMetric()
    metric.process(None, [dict(gt_count=n, pred_count=5.0, pred_interval=(4.0, 7.0)) for n in (3, 4, 7, 8)])
    assert metric.compute_metrics(metric.results).items() >= dict(coverage=50, interval_width=3).items()


def test_suggest_writes_a_table_that_count_reads_once_it_is_filled_in(cells, tmp_path):
    for domain, copies in (("S", 5), ("T3", 2)):
        for copy in range(copies):
            (tmp_path / "new").mkdir(exist_ok=True)
            shutil.copy(min((cells / domain / "images/train").iterdir()), tmp_path / f"new/{domain}_{copy}.png")
    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "r18.pth")
    table = tmp_path / "labels/k.csv"
    suggest = ["suggest", str(tmp_path / "new"), "--k=2", f"--out={table}", f"--pretrained={tmp_path / 'r18.pth'}"]
    main(suggest)
    assert [line.rpartition("_")[0] for line in table.read_text().split()[1:]] == ["../new/S", "../new/T3"]

    count = ["count", f"--source={cells / 'S/counts_train.csv'}", f"--target={tmp_path / 'new'}", f"--labels={table}"]
    count += [f"--work-dir={tmp_path / 'run'}", "--smoke", "--cfg-options", "pretrained=None"]
    with pytest.raises(SystemExit, match=r"k\.csv"):
        main(count)
    table.write_text(table.read_text().replace(",\n", ",30\n", 1).replace(",\n", ",60\n"))
    with pytest.raises(SystemExit, match="not the unchanged output"):
        main(suggest)
    main(count)
    assert mmda.Predictor(tmp_path / "run").facts["held_out"] is None  # One of the two is a source image.


def test_a_blank_image_is_trained_towards_nothing(cells, monkeypatch):
    model = MODELS.build(stage_config(RECIPE, cells, k=4, **{"model.precision": "fp32", "model.zoom": 1}).model).train()
    model.fit_labels(torch.tensor([0.0, 40]))
    blank = local.blank_image(images := torch.randn(2, 3, 32, 48))
    assert blank.shape == (1, 3, 32, 48) and blank.std((2, 3)).max() < 0.2
    monkeypatch.setattr(local, "blank_image", lambda _: blank)
    loss = model(images, [BaseDataElement(metainfo=dict(gt_count=n)) for n in (0, 40)], "loss")["loss_blank"]
    torch.testing.assert_close(loss, 0.1 * model.eval()(blank)[0] / 20)
