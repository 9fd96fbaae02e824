"""Giving a trained detector other classes, while it keeps what it knows of those that stay."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.dataset import pseudo_collate
from torch import Tensor, nn

from mmda.deploy.trained import Trained, build_network

_MOST_ROIS = 20_000


def with_class_count(model_cfg: Any, old: int, new: Any) -> Any:
    """A copy of a detector's config with ``new`` for each head's ``num_classes``."""
    if isinstance(model_cfg, list | tuple):
        return type(model_cfg)(with_class_count(item, old, new) for item in model_cfg)
    if not isinstance(model_cfg, dict):
        return model_cfg
    kept = {
        key: value if key in ("backbone", "rpn_head") else with_class_count(value, old, new)
        for key, value in model_cfg.items()
    }
    kept |= dict(num_classes=new) if kept.get("num_classes") == old else {}
    return kept | (dict(class_weight=None) if isinstance(kept.get("class_weight"), list) else {})


def weights_for_classes(trained: Trained, classes: Sequence[str], images: Iterable[dict]) -> dict[str, Tensor]:
    """The weights of ``trained`` for ``classes``, matched by name. A new class starts as the mean of the old.

    ``images`` are packed samples of the new domain. `fit_background` needs them if a softmax loses classes.
    """
    state, count = {name: tensor.cpu() for name, tensor in trained.network.state_dict().items()}, len(trained.classes)
    known = {name.casefold() for name in trained.classes}
    labels = [trained.labels_of([name])[0] if name.casefold() in known else count for name in classes]
    if labels == list(range(count)):
        return state
    # What grows when the detector is built with one more class is what depends on the classes.
    larger = build_network(with_class_count(trained.model_cfg, count, count + 1)).state_dict()
    per_class = {name: len(larger[name]) - len(tensor) for name, tensor in state.items() if tensor.ndim}
    per_class = {name: rows for name, rows in per_class.items() if rows}
    softmaxes = {
        name: layer
        for name, layer in trained.network.named_modules()
        if isinstance(layer, nn.Linear) and f"{name}.bias" in per_class and layer.out_features == count + 1
    }
    if softmaxes and set(range(count)) - set(labels):
        for name, features in _inputs_of(softmaxes, trained.network, images).items():
            rows = torch.column_stack([state[f"{name}.weight"], state[f"{name}.bias"]])
            rows[-1] = fit_background(rows, F.pad(features, (0, 1), value=1), sorted(set(labels) - {count}))
            state |= {f"{name}.weight": rows[:, :-1], f"{name}.bias": rows[:, -1]}
    return state | {name: class_rows(state[name], name, count, rows, labels) for name, rows in per_class.items()}


def class_rows(tensor: Tensor, name: str, count: int, per_class: int, labels: Sequence[int]) -> Tensor:
    """The rows of ``labels`` in a layer that has ``per_class`` rows for each of ``count`` classes.

    The label ``count`` stands for their mean. A box regressor keeps a class's rows together. A classifier repeats all
    classes for each anchor, with its background after them, or, in YOLOv3, its box and objectness before them.
    """
    is_regressor = "fc_reg" in name
    groups = tensor.unflatten(0, (count, -1)).transpose(0, 1) if is_regressor else tensor.unflatten(0, (per_class, -1))
    start = groups.shape[1] - count if "convs_pred" in name else 0
    before, old, after = groups.tensor_split([start, start + count], 1)
    chosen = torch.cat([old, old.mean(1, keepdim=True)], 1)[:, list(labels)]
    groups = torch.cat([before, chosen, after], 1)
    return (groups.transpose(0, 1) if is_regressor else groups).flatten(0, 1)


def fit_background(rows: Tensor, features: Tensor, kept: Sequence[int]) -> Tensor:
    """The last of a softmax's ``(C + 1, D)`` rows, refitted to stand also for the classes that are not ``kept``.

    Without their rows, a person would have to be a car or background, and is neither. The fit minimises the
    cross-entropy between the old and the new probabilities of the kept classes, over ``(N, D)`` features.
    """
    if not kept:
        return rows[-1]
    logits = (features @ rows.T).double()
    own, wanted = logits[:, kept].logsumexp(1), logits.softmax(1)[:, kept].sum(1)
    inputs, change = features.double(), torch.zeros(rows.shape[1], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=200, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        error = F.binary_cross_entropy_with_logits(own - logits[:, -1] - inputs @ change, wanted, reduction="sum")
        (loss := (error + change.square().sum()) / len(inputs)).backward()
        return loss

    with torch.enable_grad():
        optimizer.step(closure)
    return rows[-1] + change.detach().to(rows.dtype)


@torch.no_grad()
def _inputs_of(layers: dict[str, nn.Linear], network: Any, images: Iterable[dict]) -> dict[str, Tensor]:
    seen: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers.values()}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, x: seen[layer].append(x[0].flatten(0, -2))) for layer in seen
    ]
    for image in images:
        network.test_step(pseudo_collate([image]))
    for hook in hooks:
        hook.remove()
    joined = {name: torch.cat(seen[layer]) for name, layer in layers.items() if seen[layer]}
    return {name: rows[:: max(len(rows) // _MOST_ROIS, 1)].cpu() for name, rows in joined.items()}
