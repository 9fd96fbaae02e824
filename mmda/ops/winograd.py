"""3 x 3 convolution with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3).

A 6 x 6 tile ``d`` and a kernel ``g`` give the 4 x 4 outputs ``A^T [(G g G^T) * (B^T d B)] A``. Summed over channels,
the elementwise product becomes 36 matrix products. In fp32 the error is about 1e-5 of the largest output.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_CHUNK = 2**20
"""Images are taken in groups of about this many values, since their tiles are over twice their size."""


def _matrices() -> tuple[Tensor, Tensor, Tensor]:
    """``A``, ``G`` and ``B^T``. The first two evaluate polynomials at five points and infinity; ``B`` interpolates."""
    powers = torch.vander(torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64, device="cpu"), 6, increasing=True)
    a, g, product = (torch.cat([powers[:, :n], torch.eye(n, device="cpu")[-1:]]) for n in (4, 3, 6))
    return a, g, product.inverse().T


_A, _G, _BT = _matrices()


def repays_winograd(images: Tensor, weight: Tensor) -> bool:
    """With few channels or pixels, the transforms cost more than they save."""
    fits = images.ndim == 4 and images.dtype == torch.float32 and weight.shape[2:] == (3, 3)
    fits = fits and images.is_contiguous(memory_format=torch.channels_last)  # As the result will be.
    return fits and min(weight.shape[:2]) >= 128 and images.numel() >= 1000 * images.shape[1]


def conv3x3(images: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.conv2d(images, weight, bias, padding=1)``, in channels-last. It can be differentiated once."""
    with torch.autocast(images.device.type, enabled=False):  # The transforms would magnify its rounding.
        return _Convolution.apply(images, weight, bias)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(images, weight)
        outputs = _convolve(images, weight)
        return outputs if bias is None else outputs.add_(bias[:, None, None])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor | None, ...]:
        images, weight = ctx.saved_tensors
        of_images, of_weight, of_bias = ctx.needs_input_grad
        return (
            _convolve(grads, weight.transpose(0, 1).flip(2, 3)) if of_images else None,
            _weight_gradient(images, grads) if of_weight else None,
            grads.sum((0, 2, 3)) if of_bias else None,
        )


def _convolve(images: Tensor, weight: Tensor) -> Tensor:
    count, _, height, width = images.shape
    kernels = _on_both_sides(_G, weight.permute(2, 3, 1, 0)).flatten(0, 1)
    outputs = torch.empty(
        count, len(weight), height, width, dtype=images.dtype, device=images.device, memory_format=torch.channels_last
    )
    for part, into in _chunks(images, outputs):
        tiles = _tiles(part, _BT)
        products = (tiles.flatten(0, 1).flatten(1, 3) @ kernels).view(*tiles.shape[:-1], -1)
        whole = _on_both_sides(_A.T, products).permute(2, 3, 0, 4, 1, 5).flatten(3, 4).flatten(1, 2)
        into.copy_(whole[:, :height, :width].permute(0, 3, 1, 2))
    return outputs


def _weight_gradient(images: Tensor, grads: Tensor) -> Tensor:
    kernels = images.new_zeros(36, grads.shape[1], images.shape[1])
    for part, grad in _chunks(images, grads):
        outer, inner = (tiles.flatten(0, 1).flatten(1, 3) for tiles in (_tiles(grad, _A), _tiles(part, _BT)))
        kernels.baddbmm_(outer.mT, inner)
    return _on_both_sides(_G.T, kernels.unflatten(0, (6, 6))).permute(2, 3, 0, 1)


def _chunks(images: Tensor, others: Tensor) -> zip:
    size = max(_CHUNK // images[0].numel(), 1)
    return zip(images.split(size), others.split(size), strict=True)


def _tiles(images: Tensor, matrix: Tensor) -> Tensor:
    """``(6, 6, N, rows, columns, C)``: ``matrix`` applied to tiles of its own width, at steps of 4."""
    side, (height, width) = matrix.shape[1], images.shape[2:]
    margin = (side - 4) // 2
    padded = F.pad(images.permute(0, 2, 3, 1), (0, 0, margin, margin + -width % 4, margin, margin + -height % 4))
    return _on_both_sides(matrix, padded.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3))


def _on_both_sides(matrix: Tensor, tiles: Tensor) -> Tensor:
    """``matrix @ tile @ matrix.T``, over the first two axes."""
    matrix, (new, old) = matrix.to(tiles), matrix.shape
    half = matrix @ tiles.contiguous().view(old, -1)
    return (matrix @ half.view(new, old, -1)).view(new, new, *tiles.shape[2:])
