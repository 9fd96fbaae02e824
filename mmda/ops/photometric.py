"""Changes of appearance with one setting for each image. Images are float ``(N, 3, H, W)`` RGB in [0, 255]."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_BLUR_RADIUS = 6


def grey(images: Tensor) -> Tensor:
    """``(N, 1, H, W)`` luma."""
    return (0.2989 * images[:, :1]).add_(images[:, 1:2], alpha=0.587).add_(images[:, 2:], alpha=0.114)


def brighten(images: Tensor, factors: Tensor) -> Tensor:
    return (images * factors.view(-1, 1, 1, 1)).clamp_(0, 255)


def contrast(images: Tensor, factors: Tensor) -> Tensor:
    return torch.lerp(grey(images.mean((2, 3), keepdim=True)), images, factors.view(-1, 1, 1, 1)).clamp_(0, 255)


def saturate(images: Tensor, factors: Tensor) -> Tensor:
    return torch.lerp(grey(images), images, factors.view(-1, 1, 1, 1)).clamp_(0, 255)


def turn_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate the hue of HSV, which keeps each pixel's largest and smallest channel."""
    top = images.amax(1, keepdim=True)
    chroma = top - images.amin(1, keepdim=True)
    red, green, blue = (top - images).div_(chroma.clamp(min=1e-6)).split(1, 1)
    hue = torch.where(red == 0, blue - green, torch.where(green == 0, 2 + red - blue, 4 + green - red))  # in sixths
    primaries = 2 * torch.arange(3, device=images.device).view(3, 1, 1)
    offset = hue + (6 * turns.view(-1, 1, 1, 1) - primaries)
    distance = offset.sub_((offset / 6).round_(), alpha=6).abs_()
    return torch.addcmul(top, chroma, distance.sub_(1).clamp_(0, 1), value=-1)


def blur(images: Tensor, sigmas: Tensor) -> Tensor:
    """Gaussian, cut off at 6 pixels, with the edges repeated."""
    offsets = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigmas[:, None]).square()).softmax(1)
    kernels = kernels[:, None].expand(-1, 3, -1).reshape(-1, 1, 1, len(offsets))
    planes = F.pad(images.reshape(1, -1, *images.shape[2:]), [_BLUR_RADIUS] * 4, "replicate")
    for kernel in (kernels, kernels.transpose(2, 3)):
        planes = F.conv2d(planes, kernel, groups=len(kernels))
    return planes.reshape(images.shape)


_LEAST_CONTRAST = 2
"""The deviation of a repainted image's luma, in grey levels."""


class Palette(NamedTuple):
    """An image's colours as ``mean + axis * tone + tint``, where the tone is its standardised luma."""

    mean: Tensor
    axis: Tensor
    tint_size: Tensor
    skew: Tensor
    """Of the tone. Above 0, the image is a few bright things on a dark ground."""


def palette(images: Tensor) -> tuple[Palette, Tensor, Tensor]:
    """Each image's palette, its tone and its tint."""
    mean = images.mean((2, 3), keepdim=True)
    centred = images - mean
    tone = grey(centred)
    tone /= _rms(tone).clamp(min=1)
    axis = (centred * tone).mean((2, 3), keepdim=True)
    tint = centred.addcmul_(axis, tone, value=-1)
    return Palette(mean, axis, _rms(tint), tone.pow(3).mean((1, 2, 3), keepdim=True)), tone, tint


def repaint(own: Palette, tone: Tensor, tint: Tensor, wanted: Palette, swapped: Tensor) -> Tensor:
    """Join the results of `palette` again, in the ``wanted`` one. Light and dark change places where ``swapped``."""
    tint *= (wanted.tint_size / own.tint_size.clamp(min=1e-3)).clamp(max=2)
    # A blank image's palette would wipe out the objects, whose boxes stay.
    axis = wanted.axis + (_LEAST_CONTRAST - grey(wanted.axis)).clamp(min=0)
    return tint.addcmul_(axis.where(~swapped.view(-1, 1, 1, 1), -axis), tone).add_(wanted.mean).clamp_(0, 255)


def _rms(images: Tensor) -> Tensor:
    return images.square().mean((1, 2, 3), keepdim=True).sqrt()
