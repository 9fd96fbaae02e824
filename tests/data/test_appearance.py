import numpy as np
import pytest
import torch
from miniatures import save_image
from mmdet.registry import TRANSFORMS
from PIL import Image
from scipy.ndimage import gaussian_filter
from torchvision.transforms.v2 import functional as tv

from mmda.data.appearance import StrongAugment
from mmda.data.views import ViewMaker
from mmda.errors import InputError
from mmda.ops import fourier_mix, photometric


@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        (photometric.brighten, tv.adjust_brightness, [0.6, 1.4]),
        (photometric.contrast, tv.adjust_contrast, [0.6, 1.4]),
        (photometric.saturate, tv.adjust_saturation, [0.6, 1.4]),
        (photometric.turn_hue, tv.adjust_hue, [-0.4, 0.1]),
    ],
)
def test_colour_changes_equal_torchvisions(ours, theirs, settings):
    images = torch.randint(6, (2, 3, 30, 30)) * 51.0  # Few levels, so that greys and ties occur.
    expected = torch.stack([255 * theirs(image / 255, value) for image, value in zip(images, settings, strict=True)])
    torch.testing.assert_close(ours(images, torch.tensor(settings)), expected, atol=0.01, rtol=0)


def test_blur_equals_scipys():
    images, sigmas = 255 * torch.rand(2, 3, 5, 30), [0.1, 2.0]
    expected = [
        gaussian_filter(i, s, mode="nearest", radius=6, axes=(1, 2)) for i, s in zip(images, sigmas, strict=True)
    ]
    np.testing.assert_allclose(photometric.blur(images, torch.tensor(sigmas)), expected, atol=0.01)


def test_each_step_happens_as_often_as_stated():
    np.random.seed(0)
    images = torch.tensor([200.0, 100, 50]).view(1, 3, 1, 1).repeat(1000, 1, 10, 10)
    changed = StrongAugment(jitter_prob=0, blur_prob=0, erase=[(0.7, (0.16, 0.16), (1, 1))]).batch(images, None)
    noise = (changed != changed.flatten(2).median(2).values[..., None, None]).any(1).sum((1, 2))
    assert set(noise.tolist()) == {0, 16} and (noise > 0).float().mean() == pytest.approx(0.7, abs=0.05)
    assert (changed[:, 0].flatten(1).median(1).values < 200).float().mean() == pytest.approx(0.2, abs=0.05)


def test_views_on_the_device_mix_each_image_with_its_own_partner():
    sizes = dict(source=[(20, 30), (30, 20), (20, 30)], target=[(9, 40), (20, 30), (33, 33)])
    images = {domain: [torch.randint(256, (3, *size)).byte() for size in sizes[domain]] for domain in sizes}
    views = dict(mixed=dict(domain="source", steps=dict(style=dict(type="mmda.FourierMix", beta=0.1))))
    maker = ViewMaker(dict(type="ImgDataPreprocessor", bgr_to_rgb=True), views)
    batch = maker(dict(inputs=images, data_samples=dict(source=None)), training=True)["inputs"]["mixed"]
    for mixed, source, target in zip(batch, *images.values(), strict=True):
        expected = fourier_mix(source[None].float(), target[None].float(), 0.1)[0].clamp(0, 255).flip(0)
        torch.testing.assert_close(mixed[:, : source.shape[1], : source.shape[2]], expected, atol=0.01, rtol=0)


@pytest.mark.parametrize(("shape", "dtype"), [((33, 47, 3), np.uint8), ((33, 47, 3), np.float32), ((33, 47), np.uint8)])
def test_fourier_mix_works_alone_in_an_mmdet_pipeline(tmp_path, shape, dtype):
    Image.new("RGB", (20, 90), (200, 100, 50)).save(tmp_path / "flat.png")
    transform = TRANSFORMS.build(dict(type="mmda.FourierMix", target=str(tmp_path), _scope_="mmdet"))
    image = np.random.default_rng(0).integers(0, 40, shape).astype(dtype)
    mixed = transform(dict(img=image))["img"]
    assert (mixed.shape, mixed.dtype) == (shape, dtype)
    np.testing.assert_allclose(mixed.mean((0, 1)), [50, 100, 200] if len(shape) == 3 else 124, atol=0.6)


def test_fourier_mix_without_a_target_says_so(tmp_path):
    results = TRANSFORMS.build(dict(type="mmda.LoadImage"))(dict(img_path=save_image(tmp_path / "a.png")))
    with pytest.raises(InputError, match="target=FOLDER"):
        TRANSFORMS.build(dict(type="mmda.FourierMix"))(results)
