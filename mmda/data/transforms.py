"""Pipeline steps. As in mmdet, ``results["img"]`` is a BGR array of shape ``(H, W, 3)``."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose
from torchvision.transforms import v2

from mmda.data import formats
from mmda.data.images import read_image
from mmda.errors import InputError
from mmda.ops import fourier_mix
from mmda.registry import TRANSFORMS


@TRANSFORMS.register_module()
class Steps(Compose):
    """Transforms with names, so that a child config can change one by path or remove it with ``None``."""

    def __init__(self, **steps: dict | None) -> None:
        super().__init__([step for step in steps.values() if step])


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Like ``LoadImageFromFile``, for every kind of file that `read_image` takes."""

    def transform(self, results: dict) -> dict:
        results["img"] = _read_bgr(results["img_path"])
        results["img_shape"] = results["ori_shape"] = results["img"].shape[:2]
        return results


@TRANSFORMS.register_module()
class FourierMix(BaseTransform):
    """Gives an image the low-frequency amplitudes of a target image (CCTF Eq. 1-3), clipped to 0-255.

    Args:
        beta: The half-width of the band, as a share of each side.
        target: A folder to draw the target image from. Inside a `DomainPair`, leave it out.
        prob: The chance of mixing.
    """

    def __init__(self, beta: float = 0.01, target: str | None = None, prob: float = 1.0) -> None:
        self.beta, self.prob = beta, prob
        self.partners = []
        if target is not None:
            folder = formats.read(Path(target), "folder")
            folder.raise_problems()
            self.partners = [record.path for record in folder.records]

    def transform(self, results: dict) -> dict:
        if np.random.random() >= self.prob:
            return results
        path = self.partners[np.random.randint(len(self.partners))] if self.partners else results.get("partner_path")
        if path is None:
            raise InputError("FourierMix needs target images: give it target=FOLDER, or use a DomainPair with a target.")
        image = results["img"]
        partner = _read_bgr(path)
        if image.ndim == 2 or image.shape[2] == 1:
            partner = cv2.cvtColor(partner, cv2.COLOR_BGR2GRAY)
        mixed = fourier_mix(_to_tensor(image)[None].float(), _to_tensor(partner)[None].float(), self.beta)[0]
        mixed = mixed.clamp_(0, 255).round_().byte() if image.dtype == np.uint8 else mixed.clamp_(0, 255)
        results["img"] = _to_array(mixed).reshape(image.shape).astype(image.dtype, copy=False)
        return results


@TRANSFORMS.register_module()
class StrongAugment(BaseTransform):
    """Colour jitter, greyscale, blur and erasing. Nothing moves, so boxes carry over.

    Args:
        jitter: The strengths of brightness, contrast, saturation and hue.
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
        erase: Sequence[tuple] = ((0.7, (0.05, 0.2), (0.3, 3.3)), (0.5, (0.02, 0.2), (0.1, 6)), (0.3, (0.02, 0.2), (0.05, 8))),
    ) -> None:
        self.colour = v2.Compose([v2.RandomApply([v2.ColorJitter(*jitter)], jitter_prob), v2.RandomGrayscale(grey_prob)])
        self.blur_prob, self.blur_sigma, self.erase = blur_prob, blur_sigma, erase

    def transform(self, results: dict) -> dict:
        image = _to_array(self.colour(_to_tensor(results["img"]).flip(0)).flip(0))
        if np.random.random() < self.blur_prob:
            image = cv2.GaussianBlur(image, (0, 0), np.random.uniform(*self.blur_sigma))
        for prob, areas, ratios in self.erase:
            if np.random.random() < prob:
                _erase(image, areas, ratios)
        results["img"] = image
        return results


def _erase(image: np.ndarray, areas: Sequence[float], ratios: Sequence[float]) -> None:
    area = np.random.uniform(*areas) * image.shape[0] * image.shape[1]
    ratio = np.exp(np.random.uniform(*np.log(ratios)))
    size = np.minimum(np.sqrt([area * ratio, area / ratio]).round().astype(int), image.shape[:2])
    top, left = np.random.randint(image.shape[:2] - size + 1)
    patch = image[top : top + size[0], left : left + size[1]]
    patch[:] = np.random.randint(256, size=patch.shape, dtype=np.uint8)


def _read_bgr(path: str) -> np.ndarray:
    return cv2.cvtColor(read_image(path), cv2.COLOR_RGB2BGR)


def _to_tensor(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(image).transpose(2, 0, 1).copy())


def _to_array(image: torch.Tensor) -> np.ndarray:
    return image.permute(1, 2, 0).contiguous().numpy()
