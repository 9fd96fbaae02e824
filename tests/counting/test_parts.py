import statistics
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from miniatures import THIN
from mmengine.structures import BaseDataElement
from PIL import Image, ImageOps

from mmda import counting
from mmda.counting.frozen import encode_turns
from mmda.errors import InputError
from mmda.registry import TRANSFORMS

RESNET = dict(type="mmpretrain.ResNet", depth=18, **THIN)


def regressor(backbone=RESNET, channels=128, **kwargs):
    head = dict(type="mmda.DenseHead", in_channels=channels, widths=(8,))
    return counting.ImageRegressor(backbone, head, precision="fp32", **kwargs)


def score(truth, predicted):
    metric = counting.CountMetric()
    metric.process(None, [dict(gt_count=y, pred_count=p) for y, p in zip(truth, predicted, strict=True)])
    return metric.evaluate(len(truth))


@given(st.lists(st.tuples(st.integers(0, 9), st.floats(-2, 12)), min_size=1, max_size=9))
def test_metrics_follow_their_definitions(pairs):
    truth, predicted = zip(*pairs, strict=True)
    errors = [y - round(p) for y, p in pairs]
    expected = dict(
        MSE=statistics.mean(e * e for e in errors),
        AbsDiC=statistics.mean(map(abs, errors)),
        AbsDiC_std=statistics.pstdev(map(abs, errors)),
        DiC=statistics.mean(errors),
        DiC_std=statistics.pstdev(errors),
        agreement=100 * errors.count(0) / len(errors),
        images=len(errors),
    )
    if len(set(truth)) > 1:
        expected["R2"] = 1 - sum(e * e for e in errors) / sum((y - statistics.mean(truth)) ** 2 for y in truth)
    assert score(truth, predicted) == pytest.approx(expected)


def test_real_valued_labels_are_not_rounded():
    assert score([0.25, 0.5], [0.25, 0.4])["MSE"] == pytest.approx(0.005)


def test_the_loss_is_on_normalised_labels_and_predictions_are_not():
    model, images = regressor(label_range=(10, 30)).eval(), torch.randn(2, 3, 32, 32)
    samples = [BaseDataElement(gt_count=12.5), BaseDataElement(gt_count=30)]
    raw = model.head(model.backbone(images)[-1].mean((2, 3)))
    torch.testing.assert_close(
        model(images, samples, "loss")["loss_mse"], (raw - torch.tensor([0.125, 1])).square().mean()
    )
    assert [s.pred_count for s in model(images, samples, "predict")] == pytest.approx((10 + 20 * raw).tolist())
    assert model.state_dict()["label_range"].tolist() == [10, 30]


def test_equal_labels_train_and_predict_that_label():
    model, images = regressor(), torch.randn(2, 3, 32, 32)
    model.fit_labels(torch.tensor([7.0, 7.0]))
    assert model(images, [BaseDataElement(gt_count=7)] * 2, "loss")["loss_mse"].isfinite()
    assert model(images).tolist() == [7, 7]


def test_the_sigmoid_head_loss_is_a_sum_of_units_with_a_saturation_penalty():
    head, features, labels = counting.SigmoidSumHead(3, (4,), units=5), torch.randn(2, 3), torch.rand(2)
    units = head.layers(features).sigmoid()
    in_counts = (units.sum(1) - 5 * labels) ** 2 + 0.02 * (units * (1 - units)).sum(1) ** 2
    torch.testing.assert_close(sum(head.loss(features, labels).values()), in_counts.mean() / 25)


@pytest.mark.parametrize(("name", "channels", "side"), [("test_resnet", 96, 32), ("test_vit", 64, 160)])
def test_timm_backbones_fit(name, channels, side):
    model = regressor(dict(type="mmpretrain.TIMMBackbone", model_name=name), channels)
    assert model(torch.randn(2, 3, side, side)).shape == (2,)


def test_a_head_of_the_wrong_width_is_named():
    with pytest.raises(InputError, match="takes 99 channels"):
        regressor(channels=99)(torch.randn(2, 3, 32, 32))


def test_mmpretrains_packing_works_too():
    pack = TRANSFORMS.build(dict(type="mmpretrain.PackInputs", algorithm_keys=["gt_count"]))
    packed = [pack(dict(img=np.zeros((32, 32, 3), np.uint8), gt_count=0.5)) for _ in range(2)]
    model = regressor()
    batch = model.data_preprocessor({key: [item[key] for item in packed] for key in packed[0]}, True)
    assert batch["inputs"].unique().tolist() == [-1]
    assert model(**batch, mode="loss")["loss_mse"] > 0


def test_the_stretch_is_pillows_autocontrast():
    image = np.random.default_rng(0).integers([40, 0, 9], [90, 200, 10], (20, 20, 3), np.uint8)
    expected = np.asarray(ImageOps.autocontrast(Image.fromarray(image)))
    np.testing.assert_allclose(counting.StretchContrast()(dict(img=image))["img"], expected, atol=1)
    together = counting.StretchContrast(together=True)(dict(img=image))["img"]
    np.testing.assert_allclose(together, (image - image.min()) / np.ptp(image) * 255, atol=1)


@pytest.mark.parametrize("level", [0, 10, 128, 247])
@pytest.mark.parametrize("noise", [0, 8])
def test_an_empty_image_stays_quiet_and_as_dark_or_bright(level, noise):
    image = np.random.default_rng(0).integers(level, level + noise + 1, (20, 20, 3)).astype(np.uint8)
    stretched = counting.StretchContrast(together=True, max_gain=4)(dict(img=image))["img"]
    assert np.ptp(stretched) == 4 * noise and stretched.min() <= level <= level + noise <= stretched.max()


def test_cached_features_are_those_of_every_view_that_training_would_draw():
    model, image = regressor(), np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)

    def batch(pixels):
        return {key: [value] for key, value in counting.PackCount()(dict(img=pixels)).items()}

    (cached,), _ = encode_turns(model, [batch(image)])
    assert model.backbone.training
    seen = set()
    for _ in range(30):
        turned = model.data_preprocessor(batch(counting.RandomTurn()(dict(img=image))["img"]))["inputs"]
        distances = (cached - model.eval().extract_feat(turned)).norm(dim=1)
        assert distances.min() < 1e-5
        seen.add(int(distances.argmin()))
    assert seen == {0, 1, 2, 3}


def run_epochs(hook, values, first=0, resume=False):
    """Feeds (mmd, ggo) pairs to the hook. The model's one weight is the epoch number."""
    model, loop = torch.nn.Linear(1, 1, bias=False), SimpleNamespace()
    runner = SimpleNamespace(model=model, train_loop=loop, logger=Mock(), visualizer=Mock(), _resume=True)
    if resume:
        hook.after_load_checkpoint(runner, resume)
    hook.before_train(runner)
    runner.epoch = first
    for mmd, ggo in values:
        if loop.stop_training:
            break
        model.weight.data.fill_(runner.epoch + 1)
        hook.after_train_iter(runner, 0, outputs=dict(mmd=torch.tensor(mmd), ggo=torch.tensor(ggo)))
        hook.after_train_epoch(runner)
        runner.epoch += 1
        hook.after_val_epoch(runner, dict(mmd=mmd, ggo=ggo))
    checkpoint = {}
    hook.before_save_checkpoint(runner, checkpoint)
    hook.after_train(runner)
    return runner.epoch, model.weight.item(), checkpoint


CURVE = [(0.9, 0.4), (0.8, -0.3), (0.7, -0.35), (0.75, 0.2), (0.7, 0.2), (0.8, 0.3), (0.1, 0.1)]


@pytest.mark.parametrize("watch", ["train", "val"])
@pytest.mark.parametrize(
    ("options", "last_epoch", "kept"),
    [({}, 6, 2), (dict(stale_unless="all"), 4, 2), (dict(monitors=["mmd"]), 5, 3), (dict(monitors=["ggo"]), 6, 4)],
)
def test_stopping_and_the_restored_epoch(watch, options, last_epoch, kept):
    hook = counting.AlignmentEarlyStoppingHook(patience=2, watch=watch, **options)
    assert run_epochs(hook, CURVE)[:2] == (last_epoch, kept)


def test_an_untrained_discriminators_ggo_is_not_a_record():
    hook = counting.AlignmentEarlyStoppingHook(patience=2, warmup=1)
    assert run_epochs(hook, [(2.0, 0.0), *CURVE])[:2] == (7, 3)


@pytest.mark.parametrize("cut", range(1, 7))
def test_stopping_survives_a_resume_at_any_epoch(cut):
    checkpoint = run_epochs(counting.AlignmentEarlyStoppingHook(patience=2), CURVE[:cut])[2]
    assert run_epochs(counting.AlignmentEarlyStoppingHook(patience=2), CURVE[cut:], cut, checkpoint)[:2] == (6, 2)
