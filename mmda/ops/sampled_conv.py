"""A convolution whose loss reads only a few of its outputs, as that of a region proposal network does."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def sampled_conv3x3(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """``F.conv2d(images, weight, bias, padding=1)``, with a backward pass over only the pixels that have a gradient.

    Finding them would wait for a GPU.
    """
    return _Convolution.apply(images, weight, bias)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(images, weight)
        return F.conv2d(images, weight, bias, padding=1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images, weight = ctx.saved_tensors
        count, channels, height, width = images.shape
        image, y, x = grads.abs().sum(1).nonzero(as_tuple=True)
        rows = grads[image, :, y, x].to(weight.dtype)

        steps = torch.arange(-1, 2, device=grads.device)
        y, x = y[:, None, None] + steps[:, None], x[:, None, None] + steps
        inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width)).view(-1, 1)
        pixels = ((image[:, None, None] * height + y.clamp(0, height - 1)) * width + x.clamp(0, width - 1)).flatten()
        table, kernels = images.permute(0, 2, 3, 1).flatten(0, 2), weight.permute(0, 2, 3, 1)

        of_weight = rows.T @ (table[pixels] * inside).to(rows.dtype).view(-1, 9 * channels)
        of_pixels = (rows @ kernels.flatten(1)).view(-1, channels) * inside
        of_images = rows.new_zeros(table.shape).index_add_(0, pixels, of_pixels).view(count, height, width, channels)
        return of_images.permute(0, 3, 1, 2), of_weight.view(kernels.shape).permute(0, 3, 1, 2), rows.sum(0)
