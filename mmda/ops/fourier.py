"""Low-frequency amplitude transfer (CCTF Eq. 1-3)."""

import math

import torch
from torch import Tensor

from mmda.ops.transfer import float64_device, in_float64


def fourier_mix(source: Tensor, target: Tensor, beta: float) -> Tensor:
    """Give ``source`` the amplitudes of ``target`` at frequencies ``|a| <= floor(beta H)``, ``|b| <= floor(beta W)``.

    Only that band changes, so the result is the source plus the inverse transform of the band's difference: a few thin
    matrix products in place of three FFTs.

    Args:
        source: Float images, ``(N, C, H, W)``.
        target: Float images, ``(N or 1, C, H', W')``. Another size counts as ideally resampled to ``H x W``.
        beta: The band's half-width as a share of each side. 0 transfers the mean, 0.5 every amplitude.

    Returns:
        Unclipped images like ``source``. A source amplitude that is zero within rounding has phase 0.
    """
    if source.ndim != 4 or target.ndim != 4 or not (source.is_floating_point() and target.is_floating_point()):
        raise ValueError("fourier_mix takes float tensors of shape (N, C, H, W)")
    if target.shape[0] not in (1, source.shape[0]) or target.shape[1] != source.shape[1]:
        raise ValueError(f"Cannot mix a source of shape {tuple(source.shape)} with a target of {tuple(target.shape)}")
    if not 0 <= beta <= 1:
        raise ValueError(f"beta must be between 0 and 1, not {beta}")

    height, width = source.shape[2:]
    reach, device = math.floor(beta * height), float64_device(source.device)
    rows = torch.arange(-min(reach, (height - 1) // 2), min(reach, height // 2) + 1, device=device)
    # Real images have mirrored spectra, so negative column frequencies are implied.
    columns = torch.arange(min(math.floor(beta * width), width // 2) + 1, device=device)
    dtype = torch.promote_types(source.dtype, torch.float32)

    with torch.autocast(source.device.type, enabled=False):
        pixels = source.to(dtype)
        band = _band(pixels, rows, columns)
        amplitude = band.abs()
        rounding = torch.finfo(dtype).eps * amplitude.amax((2, 3), keepdim=True)
        phase = torch.where(amplitude > rounding, band.sgn(), 1)
        change = _band(target.to(dtype), rows, columns).abs() * phase - band

        mirrored = (columns > 0) & (2 * columns < width)
        by_row = _waves(height, rows).conj() @ (change * (1 + mirrored))
        mixed = _as_real(by_row, pixels) @ _as_real(_waves(width, columns), pixels).T
        return mixed.add_(pixels).to(source.dtype)


def _band(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Eq. 1 at the given frequencies, per pixel; zero for those that so small an image cannot hold."""
    height, width = images.shape[2:]
    by_row = in_float64(images @ _as_real(_waves(width, columns), images))
    band = _waves(height, rows).T @ torch.view_as_complex(by_row.unflatten(-1, (-1, 2)))
    return band * ((2 * rows.abs() <= height)[:, None] & (2 * columns <= width)) / (height * width)


def _waves(length: int, frequencies: Tensor) -> Tensor:
    """``exp(-2 pi j n f / length)``, shaped ``(length, F)``."""
    steps = torch.arange(length, device=frequencies.device)[:, None] * frequencies
    angle = steps.double() * (-2 * math.pi / length)
    return torch.complex(angle.cos(), angle.sin())


def _as_real(values: Tensor, like: Tensor) -> Tensor:
    return torch.view_as_real(values).flatten(-2).to(like.dtype).to(like.device)
