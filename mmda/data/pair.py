"""A labelled source and an unlabelled target, served together."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from mmengine.dataset import BaseDataset, Compose

from mmda.data.sampler import Draw
from mmda.errors import InputError
from mmda.registry import DATASETS

Steps = Mapping[str, dict | None]


@DATASETS.register_module()
class DomainPair:
    """Serves the views of one source image and one target image. Use it with `StreamSampler`.

    Only the paths of the target are read, so its labels cannot reach training.

    Args:
        source: A labelled dataset.
        target: Any dataset of images, or ``None``.
        shared: The steps that every view of an image has in common: loading and geometry.
        views: For each view, its ``domain`` and its own further ``steps``. A source view's steps find a random target
            image's path under ``partner_path``.
        pack: The last step of every view.

    Steps are named, so that a child config can change one by path or remove it with ``None``. So can views.
    """

    def __init__(
        self, *, source: dict, target: dict | None, shared: Steps, views: Mapping[str, dict | None], pack: dict
    ) -> None:
        self.source: BaseDataset = DATASETS.build(source)
        self.target: BaseDataset | None = DATASETS.build(target) if target else None
        self.streams = [self.source] if self.target is None else [self.source, self.target]
        self.shared = _compose(shared)
        self.views: dict[str, dict[str, Compose]] = {}
        for name, view in views.items():
            if view is not None:
                steps = {**view.get("steps", {}), "pack": pack}
                self.views.setdefault(view["domain"], {})[name] = _compose(steps)
        if unserved := self.views.keys() - ({"source", "target"} if target else {"source"}):
            raise InputError(f"A view asks for the domain {unserved.pop()!r}, which this pair does not have.")

    @property
    def metainfo(self) -> dict:
        return self.source.metainfo

    def __len__(self) -> int:
        return max(map(len, self.streams))

    def __getitem__(self, draw: Draw | int) -> dict:
        if isinstance(draw, int):
            draw = Draw(tuple(draw % len(stream) for stream in self.streams), draw)
        images = {"source": self.source.get_data_info(draw.indices[0])}
        if self.target is not None:
            path = self.target.get_data_info(draw.indices[1])["img_path"]
            images["source"]["partner_path"] = path
            images["target"] = dict(img_path=path, img_id=draw.indices[1])

        packed = {}
        with _seeded(draw.seed):
            for domain, views in self.views.items():
                shared = self.shared(images[domain])
                packed |= {name: view(copy.deepcopy(shared)) for name, view in views.items()}
        return {key: {name: view[key] for name, view in packed.items()} for key in ("inputs", "data_samples")}


def _compose(steps: Steps) -> Compose:
    return Compose([step for step in steps.values() if step])


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Makes a sample the same whichever worker loads it, and leaves the model's random numbers alone."""
    state = np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        yield
    np.random.set_state(state)
