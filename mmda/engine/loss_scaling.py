"""Training in fp16, on GPUs that have no bf16."""

from functools import partial
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torch.amp import GradScaler

from mmda.engine.precision import fastest_precision
from mmda.engine.runners import model_of


class LossScalingHook(Hook):
    """Turns a model's ``precision="auto"`` into fp16 where that is fastest, and scales the loss of an fp16 model.

    Small gradients would vanish in fp16, so the loss is multiplied by a factor, which is divided out before clipping.
    The factor halves whenever the gradient overflows, and `DivergenceHook` skips that step. mmengine's
    ``AmpOptimWrapper`` scales likewise, but would also compute the boxes and losses in fp16.
    """

    def __init__(self) -> None:
        self.scaler: Any = None
        self.resumed: dict[str, Any] | None = None

    def before_train(self, runner: Runner) -> None:
        model, wrapper = model_of(runner), runner.optim_wrapper
        if not hasattr(model, "precision") or not hasattr(wrapper, "optimizer") or hasattr(wrapper, "loss_scaler"):
            return
        device = next(model.parameters()).device
        if model.precision == "auto" and fastest_precision(device) == "fp16":
            model.precision = "fp16"
        if model.precision != "fp16":
            return
        # torch's first factor, 65536, would cost a short run several of its steps.
        self.scaler = wrapper.fp16_scaler = GradScaler(device.type, init_scale=1024.0, growth_interval=500)
        if self.resumed:
            self.scaler.load_state_dict(self.resumed)
        wrapper.backward = partial(self._backward, wrapper.backward)
        wrapper.step = partial(self._step, wrapper.step, wrapper.optimizer)

    def _backward(self, backward: Any, loss: Tensor, **options: Any) -> None:
        backward(self.scaler.scale(loss), **options)

    def _step(self, step: Any, optimizer: Any, **options: Any) -> None:
        self.scaler.unscale_(optimizer)
        step(**options)
        self.scaler.update()

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self.scaler:
            checkpoint["fp16_scaler"] = self.scaler.state_dict()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.resumed = checkpoint.get("fp16_scaler")
