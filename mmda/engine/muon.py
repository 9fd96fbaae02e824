"""Muon (Jordan et al., 2024), which takes steps of about one length along all of a weight matrix's directions."""

from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.optimizer import Optimizer, ParamsT

from mmda.engine.precision import fastest_precision
from mmda.registry import OPTIMIZERS

_NEWTON_SCHULZ_STEPS, _POLYNOMIAL = 5, (3.4445, -4.775, 2.0315)
_ADAM_STEP_SIZE = 0.2
"""The root mean square of a usual AdamW step, over its rate. Matching it lets both kinds of step share one rate."""


@OPTIMIZERS.register_module()
class Muon(Optimizer):
    """Muon for matrices and kernels, and AdamW for vectors and for the groups that have ``orthogonal=False``.

    Its arguments are AdamW's, and the first of ``betas`` is the momentum of both.

    torch's and timm's always compute in bf16, which is very slow where it is emulated. They also cannot skip a step
    without waiting for the device, as this does with ``fused`` when `StepGuard` sets ``found_inf``.
    """

    found_inf: Tensor | None = None

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        fused: bool = False,
    ) -> None:
        settings = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, fused=fused, orthogonal=True)
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        loss = torch.enable_grad()(closure)() if closure else None
        for group in self.param_groups:
            others = []
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if group["orthogonal"] and weight.ndim > 1:
                    self._orthogonal_step(weight, weight.grad, group)
                else:
                    others.append(weight)
            if others:
                self._adam_step(others, group)
        return loss

    def _orthogonal_step(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if not (state := self.state[weight]):
            state["exp_avg"] = torch.zeros_like(weight)
        average, rate, momentum = state["exp_avg"], group["lr"], group["betas"][0]
        if self.found_inf is not None:
            gradient, rate = gradient.where(self.found_inf == 0, average), rate * (1 - self.found_inf)
        average.lerp_(gradient, 1 - momentum)
        matrix = gradient.lerp(average, momentum).flatten(1)
        dtype = torch.bfloat16 if weight.itemsize < 8 and fastest_precision(weight.device) == "bf16" else weight.dtype
        direction = zeropower_via_newtonschulz(matrix, _NEWTON_SCHULZ_STEPS, [_POLYNOMIAL], dtype=dtype)
        length = _ADAM_STEP_SIZE * max(matrix.shape) ** 0.5
        weight.sub_((weight * group["weight_decay"]).add_(direction.reshape(weight.shape), alpha=length).mul_(rate))

    def _adam_step(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        for weight in (weight for weight in weights if not self.state[weight]):
            step = torch.zeros((), dtype=torch.float32, device=weight.device if group["fused"] else "cpu")
            self.state[weight].update(step=step, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
        averages, squares, steps = ([self.state[w][key] for w in weights] for key in ("exp_avg", "exp_avg_sq", "step"))
        gradients: list[Any] = [weight.grad for weight in weights]
        settings = {key: group[key] for key in ("lr", "eps", "weight_decay", "fused")}
        settings |= dict(beta1=group["betas"][0], beta2=group["betas"][1], amsgrad=False, maximize=False)
        adamw(weights, gradients, averages, squares, [], steps, found_inf=self.found_inf, **settings)
