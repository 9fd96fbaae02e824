"""Changes of appearance. Nothing moves, so boxes carry over.

Each works on one image in any mmdet pipeline, and on a batch on the device in `ViewMaker`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from mmcv.transforms import BaseTransform
from torch import Tensor, nn

from mmda.data import formats
from mmda.data.images import ImageReader
from mmda.errors import InputError
from mmda.ops import fourier_mix, photometric
from mmda.ops.transfer import upload
from mmda.registry import TRANSFORMS

_GROUND_MEMORY = 0.99
_LEAST_SKEW = 0.1
"""An image with less, such as a blank one, has no say on the swap."""
_NO_SWAP, _FULL_SWAP = 0.4, 0.8
"""Differences between the two domains' shares of images with a dark ground."""


class AppearanceTransform(BaseTransform):
    def batch(self, images: Tensor, partners: Sequence[Tensor] | None) -> Tensor:
        """Change float ``(N, 3, H, W)`` RGB images in [0, 255], perhaps in place. ``partners`` are target images."""
        raise NotImplementedError

    def transform(self, results: dict) -> dict:
        image = np.atleast_3d(results["img"])
        rgb = _to_tensor(np.broadcast_to(image[..., ::-1], (*image.shape[:2], 3)))
        changed = self.batch(rgb[None], None)
        changed = (changed if image.shape[2] == 3 else photometric.grey(changed))[0].flip(0).permute(1, 2, 0)
        pixels = (changed.round() if image.dtype == np.uint8 else changed).numpy()
        results["img"] = pixels.astype(image.dtype, order="C").reshape(results["img"].shape)
        return results


@TRANSFORMS.register_module()
class FourierMix(AppearanceTransform):
    """Gives an image the low-frequency amplitudes of a target image (CCTF Eq. 1-3), clipped to 0-255.

    Args:
        beta: The half-width of the band, as a share of each side.
        target: A folder to draw the target image from. In the views of a `DomainPair`, leave it out.
    """

    def __init__(self, beta: float = 0.01, target: str | None = None) -> None:
        if not 0 <= beta <= 1:
            raise InputError(f"FourierMix's beta must be between 0 and 1, not {beta}.")
        self.beta = beta
        self.paths, self.reader = [], ImageReader()
        if target is not None:
            folder = formats.read(Path(target), "folder")
            folder.raise_problems()
            self.paths, self.reader = [record.path for record in folder.records], folder.reader

    def batch(self, images: Tensor, partners: Sequence[Tensor] | None) -> Tensor:
        if self.paths:
            paths = [self.paths[i] for i in np.random.randint(len(self.paths), size=len(images))]
            partners = [upload(_to_tensor(self.reader(path)), images) for path in paths]
        if partners is None:
            raise InputError(
                "FourierMix needs target images: give it target=FOLDER, or use a DomainPair with a target."
            )
        for members in same_size_groups(partners):
            rows = upload(members, images, torch.long)
            images[rows] = fourier_mix(images[rows], torch.stack([partners[i] for i in members]).float(), self.beta)
        return images.clamp_(0, 255)


@TRANSFORMS.register_module()
class StrongAugment(AppearanceTransform):
    """Colour jitter, greyscale, blur and erasing.

    Args:
        jitter: The strengths of brightness, contrast, saturation and hue. Their order is drawn once for a batch.
        jitter_prob, grey_prob, blur_prob: The chance of each step.
        blur_sigma: The range of the blur's standard deviation, in pixels.
        erase: For each patch of noise, its chance, its range of area shares and its range of aspect ratios.
    """

    def __init__(
        self,
        *,
        jitter: Sequence[float] = (0.4, 0.4, 0.4, 0.1),
        jitter_prob: float = 0.8,
        grey_prob: float = 0.2,
        blur_prob: float = 0.5,
        blur_sigma: Sequence[float] = (0.1, 2.0),
        erase: Sequence[tuple] = (
            (0.7, (0.05, 0.2), (0.3, 3.3)),
            (0.5, (0.02, 0.2), (0.1, 6)),
            (0.3, (0.02, 0.2), (0.05, 8)),
        ),
    ) -> None:
        self.jitter, self.blur_sigma, self.erase = jitter, blur_sigma, erase
        self.jitter_prob, self.grey_prob, self.blur_prob = jitter_prob, grey_prob, blur_prob

    def batch(self, images: Tensor, partners: Sequence[Tensor] | None) -> Tensor:
        _sometimes(self._jittered, images, self.jitter_prob)
        _sometimes(photometric.grey, images, self.grey_prob)
        _sometimes(lambda some: photometric.blur(some, _uniform(*self.blur_sigma, like=some)), images, self.blur_prob)
        for image in images:
            for prob, areas, ratios in self.erase:
                if np.random.random() < prob:
                    _erase(image, areas, ratios)
        return images

    def _jittered(self, images: Tensor) -> Tensor:
        changes = (photometric.brighten, photometric.contrast, photometric.saturate, photometric.turn_hue)
        for which in np.random.permutation(4):
            neutral, strength = (1, 1, 1, 0)[which], self.jitter[which]
            if strength:
                images = changes[which](images, _uniform(neutral - strength, neutral + strength, like=images))
        return images


@TRANSFORMS.register_module()
class TargetPalette(AppearanceTransform, nn.Module):
    """Repaints an image, with chance ``prob``, in the colours of a target image: see `photometric.repaint`.

    Light and dark swap if one domain's images are mostly bright things on a dark ground and the other's are not. That
    is judged on about a hundred batches, since in everyday scenes a single one is skewed either way by chance.
    """

    ground_counts: Tensor
    """For the source and the target: the recent images that have a dark ground, and those that have either."""

    def __init__(self, prob: float = 0.75) -> None:
        nn.Module.__init__(self)
        self.prob = prob
        self.register_buffer("ground_counts", torch.zeros(2, 2))

    def batch(self, images: Tensor, partners: Sequence[Tensor] | None) -> Tensor:
        if partners is None:
            raise InputError("TargetPalette needs target images: use it in the views of a DomainPair with a target.")
        palettes = [photometric.palette(partner[None, :, ::2, ::2].float())[0] for partner in partners]
        wanted = photometric.Palette(*map(torch.cat, zip(*palettes, strict=True)))
        own, tone, tint = photometric.palette(images)
        draws = _uniform(0, 1, like=images)
        repainted = photometric.repaint(own, tone, tint, wanted, draws < self.prob * self._swap_chance(own, wanted))
        return repainted.where(draws.view(-1, 1, 1, 1) < self.prob, images)

    def _swap_chance(self, own: photometric.Palette, wanted: photometric.Palette) -> Tensor:
        """It rises in a straight line, so that where the domains leave doubt the model learns both."""
        skews = torch.stack([own.skew.flatten(), wanted.skew.flatten()])
        seen = torch.stack([skews > _LEAST_SKEW, skews.abs() > _LEAST_SKEW]).sum(2)
        source, target = torch.div(*self.ground_counts.mul_(_GROUND_MEMORY).add_(seen))
        return (((source - target).abs().nan_to_num() - _NO_SWAP) / (_FULL_SWAP - _NO_SWAP)).clamp(0, 1)


@TRANSFORMS.register_module()
class MaskBlocks(AppearanceTransform):
    """Blacks out a ``share`` of the squares of a grid with this ``side``, after Hoyer et al. (2023)."""

    def __init__(self, side: int = 32, share: float = 0.5) -> None:
        self.side, self.share = side, share

    def batch(self, images: Tensor, partners: Sequence[Tensor] | None) -> Tensor:
        count, _, height, width = images.shape
        grid = [max(round(length / self.side), 1) for length in (height, width)]
        kept = upload(np.random.random((count, 1, *grid)) >= self.share, images)
        return images.mul_(F.interpolate(kept, (height, width)))


def same_size_groups(images: Sequence[Tensor]) -> list[list[int]]:
    groups: dict[torch.Size, list[int]] = {}
    for index, image in enumerate(images):
        groups.setdefault(image.shape, []).append(index)
    return list(groups.values())


def _sometimes(change: Callable[[Tensor], Tensor], images: Tensor, prob: float) -> None:
    (chosen,) = np.nonzero(np.random.random(len(images)) < prob)
    if len(chosen):
        rows = upload(chosen, images, torch.long)
        images[rows] = change(images[rows])


def _uniform(*bounds: float, like: Tensor) -> Tensor:
    return upload(np.random.uniform(bounds[0], bounds[1], len(like)), like)


def _erase(image: Tensor, areas: Sequence[float], ratios: Sequence[float]) -> None:
    sides = np.array(image.shape[1:])
    area = np.random.uniform(areas[0], areas[1]) * sides.prod()
    ratio = np.exp(np.random.uniform(*np.log(ratios)))
    size = np.minimum(np.sqrt([area * ratio, area / ratio]).round().astype(int), sides)
    top, left = np.random.randint(sides - size + 1)
    image[:, top : top + size[0], left : left + size[1]].uniform_(0, 255)


def _to_tensor(image: np.ndarray) -> Tensor:
    return torch.from_numpy(image.transpose(2, 0, 1).astype(np.float32, order="C"))
