import copy
import csv
import json
import shutil

import pytest
import torch
import torch.nn.functional as F
from building import stage_config
from miniatures import CONFIGS, THIN

from mmda.cli import train
from mmda.counting import AdversarialAdaptationHook, AlignmentEarlyStoppingHook
from mmda.engine.checkpoints import read_weights
from mmda.engine.resume import checkpoints_in
from mmda.engine.runners import build_runner
from mmda.registry import DATASETS

LABEL_GAP = CONFIGS / "label_gap/r18_cells_s2t3.py"
SMALL = {
    "pretrained": None,
    "image_scale": (32, 32),
    "batch_size": 4,
    "epoch_steps": 2,
    "epochs.pretrain": 1,
    "epochs.adapt": 3,
    "k": 5,
    "regressor.backbone.depth": 18,
    **{f"regressor.backbone.{key}": value for key, value in THIN.items()},
    "regressor.backbone.out_indices": [2],
    "regressor.head.in_channels": 64,
    "regressor.precision": "fp32",
    "num_workers": 0,
    "default_hooks.checkpoint.interval": 1,
}


def run(root, folder, *flags, config=LABEL_GAP, **options):
    settings = [f"{key}={value}" for key, value in {**SMALL, **options}.items()]
    train.main([str(config), f"--data-root={root}", f"--work-dir={folder}", *flags, "--cfg-options", *settings])
    return json.loads((folder / "results.json").read_text())


def counts(path):
    with open(path) as file:
        return [float(row["count"]) for row in csv.DictReader(file)]


def k_labelled(cells, **options):
    dataset = DATASETS.build(stage_config(LABEL_GAP, cells, **{**SMALL, **options}).train_dataloader.dataset)
    return [dataset.get_data_info(i) for i in range(len(dataset))]


def changed_parts(folder, first, second):
    before, after = (read_weights(folder / stage / "model.pth")[0] for stage in (first, second))
    changed = [key for key in before if not torch.equal(before[key], after[key])]
    return {"statistics" if "running" in key or "tracked" in key else key.split(".")[0] for key in changed}


@pytest.fixture(scope="module")
def finished(cells, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run(cells, folder)
    return folder


def test_what_each_stage_may_change(finished):
    assert changed_parts(finished, "pretrain", "adapt") == {"backbone", "statistics"}
    assert changed_parts(finished, "adapt", "fine_tune") == {"head", "label_range"}


def test_each_label_range_is_that_of_the_stages_training_labels(finished, cells):
    labels = dict(pretrain=counts(cells / "S/counts_train.csv"), fine_tune=[i["gt_count"] for i in k_labelled(cells)])
    for stage, values in labels.items():
        assert read_weights(finished / stage / "model.pth")[0]["label_range"].tolist() == [min(values), max(values)]


def test_no_other_target_label_affects_the_weights(finished, cells, tmp_path):
    data = shutil.copytree(cells, tmp_path / "data")
    used = {image["img_path"] for image in k_labelled(data)}
    for table in data.glob("T3/counts*.csv"):
        header, *rows = (line.split(",") for line in table.read_text().split())
        rows = [[name, count if str(data / "T3" / name) in used else "999"] for name, count in rows]
        table.write_text("\n".join(map(",".join, [header, *rows])))
    run(data, tmp_path / "run")
    torch.testing.assert_close(
        *(read_weights(f / "model.pth")[0] for f in (finished, tmp_path / "run")), rtol=0, atol=0
    )


def test_draws_are_nested_and_never_tested_on(cells):
    few, more, other = (k_labelled(cells, **options) for options in (dict(k=3), dict(k=8), dict(k=3, label_draw=1)))
    assert more[:3] == few != other
    cfg = stage_config(LABEL_GAP, cells, **SMALL, **{"datasets.test.path": "T3/counts_train.csv"})
    tested = DATASETS.build(cfg.test_dataloader.dataset)
    paths = {tested.get_data_info(i)["img_path"] for i in range(len(tested))}
    assert len(paths) == 11 - 5 and paths.isdisjoint(image["img_path"] for image in k_labelled(cells))


def test_one_pass_a_step_gives_the_published_two_pass_update(cells, tmp_path):
    cfg = stage_config(LABEL_GAP, cells, 1, **SMALL, **{"adversarial.noisy_labels": False}).to_dict()
    cfg["custom_hooks"][0]["optimizer"] = dict(type="SGD", lr=0.1)
    runner = build_runner(cfg, tmp_path, "adapt")
    (hook,) = (hook for hook in runner.hooks if isinstance(hook, AdversarialAdaptationHook))
    hook.before_train(runner)
    model, images = runner.model.train(), torch.randn(4, 3, 32, 32)
    plain, discriminator = copy.deepcopy(model.backbone), copy.deepcopy(hook.discriminator)

    torch.manual_seed(0)
    model.parse_losses(model(images, None, "loss"))[0].backward()

    torch.manual_seed(0)
    source = hook.source[torch.randint(len(hook.source), (4,))]
    real, fake = discriminator(source).sigmoid(), discriminator(plain(images)[-1].mean((2, 3)).detach()).sigmoid()
    (F.binary_cross_entropy(real, torch.ones(4)) + F.binary_cross_entropy(fake, torch.zeros(4))).backward()
    torch.optim.SGD(discriminator.parameters(), lr=0.1).step()
    target = plain(images)[-1].mean((2, 3))
    (
        F.binary_cross_entropy(discriminator(target).sigmoid(), torch.ones(4)) - 0.01 * model.head(target).std()
    ).backward()

    torch.testing.assert_close(hook.discriminator.state_dict(), discriminator.state_dict())
    gradients = [[parameter.grad for parameter in network.parameters()] for network in (model.backbone, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_adaptation_resumes_with_its_discriminator_and_source_features(cells, tmp_path, monkeypatch):
    states = []

    def interrupt(self, runner):
        if runner.epoch == 2:
            states.append((copy.deepcopy(self.discriminator.state_dict()), self.source))
            if len(states) == 1:
                raise KeyboardInterrupt

    monkeypatch.setattr(AdversarialAdaptationHook, "before_train_epoch", interrupt)
    with pytest.raises(SystemExit, match="130"):
        run(cells, tmp_path)
    assert run(cells, tmp_path, "--resume")["stages"]["adapt"]["iterations"] == 6
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_the_stopping_hook_ends_a_real_run(cells, tmp_path, monkeypatch):
    monkeypatch.setattr(AlignmentEarlyStoppingHook, "_watched", lambda self, values: [torch.ones(())] * 2)
    assert run(cells, tmp_path, **{"stopping.patience": 1, "stopping.warmup": 0})["stages"]["adapt"]["iterations"] == 4
    first_epoch = read_weights(checkpoints_in(tmp_path / "adapt")[0])[0]
    torch.testing.assert_close(read_weights(tmp_path / "adapt/model.pth")[0], first_epoch, rtol=0, atol=0)


@pytest.mark.parametrize("loss", ["least_squares", "wasserstein"])
def test_other_adversarial_losses_train(finished, cells, tmp_path, loss):
    shutil.copytree(finished / "pretrain", tmp_path / "pretrain")
    run(cells, tmp_path, **{"adversarial.loss": loss, "stages.fine_tune": None})
    assert changed_parts(tmp_path, "pretrain", "adapt") == {"backbone", "statistics"}


@pytest.mark.parametrize(("method", "changes"), [("dann", {"head"}), ("adda", set())])
def test_rivals_adapt(cells, tmp_path, method, changes):
    run(cells, tmp_path, config=CONFIGS / method / f"{method}_r50_cells_s2t3.py")
    assert changed_parts(tmp_path, "pretrain", "adapt") == {"backbone", "statistics", *changes}


def test_the_mean_control_predicts_the_mean_of_the_k_labels(cells, tmp_path):
    mean = round(sum(image["gt_count"] for image in k_labelled(cells)) / 5)
    truth = counts(cells / "T3/counts_test.csv")
    results = run(cells, tmp_path, config=CONFIGS / "label_mean/label-mean_r50_cells_s2t3.py")
    assert results["metrics"]["MSE"] == pytest.approx(sum((y - mean) ** 2 for y in truth) / len(truth))
