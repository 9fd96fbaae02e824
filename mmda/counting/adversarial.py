"""The second stage: aligning the target encoder with the frozen source encoder (Litrico et al., Eq. 1-3)."""

from pathlib import Path
from typing import Any

import torch
from mmengine.dist import all_reduce_params, barrier, broadcast, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmda import ops
from mmda.counting.frozen import encode_turns
from mmda.engine.checkpoints import save_torch_file
from mmda.engine.divergence import StepGuard
from mmda.engine.runners import model_of
from mmda.engine.unpickling import load_plain
from mmda.errors import InputError
from mmda.ops.adversarial import GAN_LOSSES
from mmda.registry import HOOKS, MODELS, OPTIMIZERS


@HOOKS.register_module()
class AdversarialAdaptationHook(Hook):
    """Trains an `ImageRegressor`'s backbone, on unlabelled target batches, to fool a discriminator.

    The backbone as it starts is the source encoder: its features of every source image and turn are computed once.
    Each step then updates the discriminator and, through the Runner's optimiser, the backbone, from one forward pass.
    The head is frozen. The step's outputs include ``mmd`` and ``ggo``, for `AlignmentEarlyStoppingHook`.

    Args:
        source: A dataloader of source images, without augmentation. Their labels are not used.
        discriminator: By default Table 1's.
        optimizer: The discriminator's.
        loss: ``"cross_entropy"``, ``"least_squares"`` or ``"wasserstein"`` (with a gradient penalty).
        variance_weight: Of the regulariser that keeps the predictions apart (Eq. 3).
        kl_weight: Of the term after Giuffrida et al. that matches the mean outputs of a `SigmoidSumHead`.
        noisy_labels: Draw the labels of Eq. 1-2 from U(0.7, 1.2) and U(0, 0.3), as the authors did.
    """

    def __init__(
        self,
        *,
        source: dict,
        discriminator: dict | None = None,
        optimizer: dict | None = None,
        loss: str = "cross_entropy",
        variance_weight: float = 0.01,
        kl_weight: float = 0.0,
        noisy_labels: bool = True,
        gradient_penalty: float = 10.0,
    ) -> None:
        if loss not in GAN_LOSSES:
            raise InputError(f"Unknown adversarial loss {loss!r}. Choose from: {', '.join(GAN_LOSSES)}.")
        self.source_cfg = source
        self.discriminator_cfg = discriminator or dict(type="mmda.DenseHead", slope=0.01)
        self.optimizer_cfg = optimizer or dict(type="SGD", lr=1e-3, weight_decay=0.1)
        self.kind, self.noisy_labels, self.gradient_penalty = loss, noisy_labels, gradient_penalty
        self.variance_weight, self.kl_weight = variance_weight, kl_weight
        self.resumed: dict[str, Any] | None = None

    def before_train(self, runner: Runner) -> None:
        model = model_of(runner)
        model.freeze("head")
        self.head = model.head
        self.source = self._source_features(runner).flatten(0, 1)
        self.discriminator = MODELS.build(dict(self.discriminator_cfg, in_channels=self.head.in_channels))
        self.discriminator.to(self.source.device)
        for parameter in self.discriminator.parameters():
            broadcast(parameter.data)
        self.optimizer = OPTIMIZERS.build(dict(self.optimizer_cfg, params=self.discriminator.parameters()))
        StepGuard(self.optimizer)
        if runner.iter > 0 and self.resumed:
            self.discriminator.load_state_dict(self.resumed["discriminator"])
            self.optimizer.load_state_dict(self.resumed["optimizer"])
        model.objective = self.objective

    def after_train(self, runner: Runner) -> None:
        model_of(runner).objective = None

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        parts = dict(discriminator=self.discriminator, optimizer=self.optimizer)
        checkpoint["adversarial"] = {name: part.state_dict() for name, part in parts.items()}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.resumed = checkpoint.get("adversarial")

    def objective(self, target: Tensor) -> dict[str, Tensor]:
        """Takes one step of Eq. 1, then returns the encoder's losses against the updated discriminator."""
        source = self.source[torch.randint(len(self.source), (len(target),), device=target.device)]
        real, fake = target.new_ones(len(target)), target.new_zeros(len(target))
        if self.noisy_labels:
            real, fake = real.uniform_(0.7, 1.2), fake.uniform_(0, 0.3)
        outputs = self._update_discriminator(source, target.detach(), real, fake)

        outputs["loss_generator"] = ops.generator_loss(self.discriminator(target), self.kind, real)
        if self.variance_weight:
            outputs["loss_variance"] = -self.variance_weight * ops.spread(self.head(target))
        if self.kl_weight:
            source_units, target_units = (self.head.unit_outputs(features).mean(0) for features in (source, target))
            outputs["loss_kl"] = self.kl_weight * ops.bernoulli_kl(source_units, target_units)
        return outputs

    def _update_discriminator(self, source: Tensor, target: Tensor, real: Tensor, fake: Tensor) -> dict[str, Tensor]:
        self.discriminator.requires_grad_(True)
        source_scores, target_scores = self.discriminator(torch.cat([source, target])).chunk(2)
        loss = ops.discriminator_loss(source_scores, target_scores, self.kind, real, fake)
        if self.kind == "wasserstein":
            between = torch.lerp(source, target, torch.rand_like(source[:, :1])).requires_grad_()
            (slopes,) = torch.autograd.grad(self.discriminator(between).sum(), between, create_graph=True)
            loss = loss + self.gradient_penalty * (slopes.norm(dim=1) - 1).square().mean()
        loss.backward()
        all_reduce_params([parameter.grad for parameter in self.discriminator.parameters()], op="mean")
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.discriminator.requires_grad_(False)
        ggo = ops.ggo(source_scores.detach(), target_scores.detach(), self.kind)
        return dict(discriminator=loss.detach(), mmd=ops.squared_mmd(source, target), ggo=ggo)

    def _source_features(self, runner: Runner) -> Tensor:
        """Kept on disk, because a resumed run no longer has the source encoder."""
        path, model = Path(runner.work_dir, "source_features.pt"), model_of(runner)
        if runner.iter == 0 and is_main_process():
            loader = runner.build_dataloader(dict(self.source_cfg, sampler=None))
            save_torch_file(encode_turns(model, loader)[0], path)
        barrier()
        return load_plain(path, model.label_range.device)
