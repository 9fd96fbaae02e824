"""Counting by adding up a density map, which is learnt from counts, points and boxes alike."""

import copy
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement
from torch import Tensor, nn

from mmda.counting.canvases import DEFAULT_SIGMA, picture_of
from mmda.counting.losses import part_losses
from mmda.density.estimates import estimate_counts
from mmda.density.scale import Scale
from mmda.engine.checkpoints import load_weights, read_weights
from mmda.engine.layout import channels_last
from mmda.engine.precision import arithmetic
from mmda.engine.pretrained import load_pretrained
from mmda.registry import MODELS

_GREY, _CONTRAST = 115, 58
"""About ImageNet's mean and deviation. They are the same for every image, so that tiles agree and noise stays small."""
_LOGIT_GAIN, _INITIAL_LOGIT = 2, -4.5


class DensityHead(nn.Module):
    """A small feature pyramid, from maps at strides 4, 8 and 16 to each class's density at stride 4."""

    def __init__(self, in_channels: Sequence[int], classes: int, width: int = 64) -> None:
        super().__init__()
        fine = width // 4
        self.laterals = nn.ModuleList(
            nn.Conv2d(n, m, 1) for n, m in zip(in_channels, (fine, width, width), strict=True)
        )
        self.middle = nn.Sequential(
            nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 1), nn.PixelShuffle(2)
        )
        self.fine = nn.Sequential(nn.ReLU(), nn.Conv2d(fine, fine, 3, padding=1), nn.ReLU())
        self.logits = nn.Conv2d(fine, classes, 1, bias=False)
        self.bias = nn.Parameter(torch.full((classes, 1, 1), _INITIAL_LOGIT / _LOGIT_GAIN))

    def hidden(self, maps: Sequence[Tensor]) -> Tensor:
        fine, middle, coarse = (lateral(level) for lateral, level in zip(self.laterals, maps, strict=True))
        middle = self.middle(middle + _cropped(F.interpolate(coarse, scale_factor=2.0), middle))
        return self.fine(fine + _cropped(middle, fine))

    def forward(self, hidden: Tensor) -> Tensor:
        return F.softplus(_LOGIT_GAIN * (self.logits(hidden) + self.bias))

    @torch.no_grad()
    def multiply(self, factors: Tensor) -> None:
        """Scale each class's density. That is nearly exact, since softplus is nearly exp for values far below 1."""
        self.bias.add_(factors.log().view(-1, 1, 1).to(self.bias) / _LOGIT_GAIN)


def _cropped(enlarged: Tensor, like: Tensor) -> Tensor:
    """A doubled map has a row or a column too many if the finer one's side is odd."""
    return F.pad(enlarged, (0, like.shape[3] - enlarged.shape[3], 0, like.shape[2] - enlarged.shape[2]))


class DensityNetwork(nn.Module):
    def __init__(self, backbone: nn.Module, head: DensityHead) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, images: Tensor, precision: str = "fp32") -> tuple[Tensor, Sequence[Tensor]]:
        """The ``(B, C, h, w)`` density of ``(B, H, W, 3)`` uint8 RGB images, and the backbone's maps."""
        inputs = (images.permute(0, 3, 1, 2).float() - _GREY) / _CONTRAST
        with arithmetic(precision, images.device):
            maps = self.backbone(inputs)
            hidden = self.head.hidden(maps)
        return self.head(hidden.float()), maps


@MODELS.register_module()
class DensityCounter(BaseModel):
    """The default counter. It trains on `CountCanvases`, and needs `DensityFitHook`.

    It is fully convolutional and never resizes an image to a fixed shape, so its counts add up over tiles. Its
    ``facts`` are saved with its weights.

    Args:
        backbone: An mmpretrain backbone that gives maps at strides 4, 8 and 16.
        classes: Their names. With none, it counts all objects as one class.
        folds: For cross-validation, it trains this many networks side by side, which then are averaged.
        pretrained: The backbone's ImageNet weights: a file or a Hugging Face repository.
        checkpoint: The weights of an earlier `DensityCounter` to start from. Its classes may differ.
        precision: The `arithmetic` in training.
    """

    task = "count"
    training_only = ("other_folds",)

    def __init__(
        self,
        backbone: dict,
        *,
        classes: Sequence[str] = (),
        folds: int = 1,
        pretrained: str | None = None,
        checkpoint: str | None = None,
        precision: str = "auto",
    ) -> None:
        super().__init__()
        self.classes, self.pretrained, self.checkpoint, self.precision = (
            list(classes),
            pretrained,
            checkpoint,
            precision,
        )
        built = MODELS.build(backbone)
        built.eval()
        with torch.no_grad():
            channels = [level.shape[1] for level in built(torch.zeros(1, 3, 32, 32))]
        self.network = channels_last(DensityNetwork(built, DensityHead(channels, max(len(classes), 1))))
        self.other_folds = nn.ModuleList(copy.deepcopy(self.network) for _ in range(folds - 1))
        self.facts: dict[str, Any] = dict(
            classes=self.classes,
            scale=Scale(1, 256, (1, 1e9))._asdict(),
            sigma=DEFAULT_SIGMA,
            localises=False,
            intervals=None,
            held_out=None,
            familiarity=None,
            seen=[],
        )

    @property
    def networks(self) -> list[Any]:
        """One for each fold."""
        return [self.network, *self.other_folds]

    def init_weights(self) -> None:
        if self.checkpoint:
            self._continue(self.checkpoint)
        elif self.pretrained:
            load_pretrained(self.network.backbone, self.pretrained)

    def _continue(self, checkpoint: str) -> None:
        """A class that the earlier counter lacked starts from the mean of those that it had."""
        state, _ = read_weights(checkpoint)
        earlier = stored_facts(state) or {}
        names = [name.casefold() for name in earlier["classes"]]
        for key in ("network.head.logits.weight", "network.head.bias"):
            wanted = [name.casefold() for name in self.classes or [""]]
            state[key] = torch.stack([state[key][names.index(n)] if n in names else state[key].mean(0) for n in wanted])
        load_weights(self, state, checkpoint)
        if names != [name.casefold() for name in self.classes]:
            self.facts["localises"] = earlier["localises"] and len(self.classes) < 2
        # The earlier errors say nothing about the weights and the images to come.
        self.facts |= dict(classes=self.classes, intervals=None, held_out=None)

    def get_extra_state(self) -> Tensor:
        return torch.frombuffer(bytearray(json.dumps(self.facts).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.facts = stored_facts(dict(_extra_state=state)) or self.facts

    def describe(self) -> dict[str, Any]:
        """What prediction needs beside the network, as JSON data: the classes, the scale and the calibration."""
        return {name: fact for name, fact in self.facts.items() if name != "seen"}

    def tile_outputs(self, images: Tensor) -> dict[str, Tensor]:
        """For ``(B, H, W, 3)`` uint8 RGB tiles of any size, already at the counter's scale.

        Returns:
            ``count``, ``(B,)``; ``density``, ``(B, C, H / 4, W / 4)``; and ``features``, ``(B, D, H / 16, W / 16)``,
            by which unfamiliar images are told. Sides are rounded up.
        """
        return network_outputs(self.network, images)

    def forward(self, data_samples: Sequence[BaseDataElement], mode: str = "predict") -> Any:
        return self.loss(data_samples) if mode == "loss" else self.predict(data_samples)

    def loss(self, samples: Sequence[Any]) -> dict[str, Tensor]:
        device, terms = self.network.head.bias.device, []
        for network, (pixels, targets) in (
            pair for s in samples for pair in zip(self.networks, s.canvases, strict=True)
        ):
            density = network(pixels[None].to(device), self.precision)[0][0]
            for target in targets:
                x1, y1, x2, y2 = target["region"]
                wanted = target["density"].to(device) if "density" in target else None
                terms.append(torch.stack(part_losses(density[:, y1:y2, x1:x2], target["counts"].to(device), wanted)))
        count, position = torch.stack(terms).sum(0) / len(samples)
        return dict(loss_count=count, loss_position=position)

    def predict(self, samples: Sequence[Any]) -> Sequence[Any]:
        """Count the files that the samples of `PackInfo` name, as `Predictor` would."""
        pictures = (picture_of(sample.metainfo) for sample in samples)
        estimates = estimate_counts(pictures, self.on_arrays, self.facts, batch_size=len(samples))
        for sample, estimate in zip(samples, estimates, strict=True):
            sample.pred_count, *parts = estimate.counts.tolist()
            sample.pred_by_class = dict(zip(self.classes, parts, strict=False))
            sample.is_unfamiliar = estimate.is_unfamiliar
            if estimate.intervals is not None:
                sample.pred_interval = tuple(estimate.intervals[0].tolist())
        return samples

    @torch.no_grad()
    def on_arrays(self, images: np.ndarray, fold: int = 0) -> dict[str, np.ndarray]:
        """`tile_outputs` of one fold's network, from and to numpy."""
        outputs = network_outputs(self.networks[fold], torch.from_numpy(images).to(self.network.head.bias.device))
        return {name: output.cpu().numpy() for name, output in outputs.items()}


def network_outputs(network: DensityNetwork, images: Tensor) -> dict[str, Tensor]:
    density, (fine, middle, _) = network(images)
    pooled = [
        F.avg_pool2d(fine, 5, 4, 2, count_include_pad=False),
        F.avg_pool2d(middle, 3, 2, 1, count_include_pad=False),
    ]
    return dict(count=density.sum((1, 2, 3)), density=density, features=torch.cat(pooled, 1))


def stored_facts(state: dict[str, Tensor]) -> dict[str, Any] | None:
    """The ``facts`` among a `DensityCounter`'s weights, or ``None`` for those of another model."""
    return json.loads(state["_extra_state"].cpu().numpy().tobytes()) if "_extra_state" in state else None
