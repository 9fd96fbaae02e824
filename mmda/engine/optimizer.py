"""An optimiser step with few kernels and no host sync."""

from typing import Any

from mmengine.optim import OptimWrapper
from torch.optim import Optimizer

from mmda.registry import OPTIM_WRAPPERS


@OPTIM_WRAPPERS.register_module()
class FusedOptimWrapper(OptimWrapper):
    """Joins parameter groups with equal settings, which ``paramwise_cfg`` splits one by one, so that fused and foreach
    optimisers can take them together. It clips without logging the norm, since reading it would be a host sync.
    """

    def __init__(self, optimizer: Optimizer, **kwargs: Any) -> None:
        joined: dict[str, dict] = {}
        for group in optimizer.param_groups:
            settings = {key: value for key, value in group.items() if key != "params"}
            joined.setdefault(repr(sorted(settings.items())), dict(settings, params=[]))["params"] += group["params"]
        optimizer.param_groups = list(joined.values())
        super().__init__(optimizer, **kwargs)

    def _clip_grad(self) -> None:
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.clip_func(parameters, **self.clip_grad_kwargs)
