import pytest
import torch
import torch.nn.functional as F

from mmda.engine import precision
from mmda.ops.attention import attention


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (7, 5), (300, 4000)])
def test_it_is_the_attention_of_torch(queries, keys):
    query, key, value = (torch.randn(2, 2, length, 8, dtype=torch.float64) for length in (queries, keys, keys))
    torch.testing.assert_close(attention(query, key, value), F.scaled_dot_product_attention(query, key, value))


def test_keys_with_a_large_common_part_lose_no_accuracy_in_bf16():
    query, key, value = torch.randn(3, 1, 2, 50, 64).bfloat16()
    key = key + 20
    expected = F.scaled_dot_product_attention(query.double(), key.double(), value.double())
    assert (attention(query, key, value) - expected).norm() < 0.02 * expected.norm()


def test_only_plain_attention_without_a_gradient_is_replaced(monkeypatch):
    calls, values = [], torch.randn(1, 2, 5, 8).bfloat16()
    monkeypatch.setattr(precision, "attention", lambda *inputs: calls.append(inputs))
    with precision.arithmetic("bf16", values.device):
        for options in (dict(is_causal=True), dict(scale=2.0), dict(attn_mask=torch.eye(5).bool())):
            F.scaled_dot_product_attention(values, values, values, **options)
        F.scaled_dot_product_attention(values.clone().requires_grad_(), values, values)
        assert not calls
        F.scaled_dot_product_attention(values, values, values, attn_mask=None, dropout_p=0.0)
    F.scaled_dot_product_attention(values, values, values)
    assert len(calls) == 1
