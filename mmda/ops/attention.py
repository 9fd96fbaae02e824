"""Attention as two matrix products. In bf16 on a CPU, torch's fused kernel is no faster than it is in fp32."""

from torch import Tensor

_SCORES = 2**20
"""Queries are taken in groups with about this many scores, which then stay in the CPU's cache."""


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Return ``softmax(Q K^T / sqrt(D)) V`` for ``(B, heads, N, D)`` tensors, as ``scaled_dot_product_attention`` does.

    The scores have the inputs' type, so in bf16 they are rounded before the softmax. Centring the keys, which
    the softmax does not notice, keeps them small and so rounds them less.
    """
    batch, heads, length, width = query.shape
    rows = max(_SCORES // (heads * key.shape[2]), 128)
    key = (key - key.mean(2, keepdim=True)) * width**-0.5
    result = value.new_empty(batch, length, heads, value.shape[-1]).transpose(1, 2)  # As the next layer reads it.
    for image in range(batch):
        for part in (slice(start, start + rows) for start in range(0, length, rows)):
            result[image, :, part] = (query[image, :, part] @ key[image].mT).softmax(-1) @ value[image]
    return result
