"""A labelled source and an unlabelled target, served together."""

import copy
from collections.abc import Mapping

from mmengine.dataset import BaseDataset

from mmda.data.sampler import Draw
from mmda.data.transforms import Steps
from mmda.errors import InputError
from mmda.registry import DATASETS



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

    A child config can remove a step or a view with ``None``.
    """

    def __init__(
        self, *, source: dict, target: dict | None, shared: Mapping[str, dict | None], views: Mapping[str, dict | None], pack: dict
    ) -> None:
        self.source: BaseDataset = DATASETS.build(source)
        self.target: BaseDataset | None = DATASETS.build(target) if target else None
        self.streams = [self.source] if self.target is None else [self.source, self.target]
        self.shared = Steps(**shared)
        self.views: dict[str, dict[str, Steps]] = {}
        for name, view in views.items():
            if view is not None:
                self.views.setdefault(view["domain"], {})[name] = Steps(**view.get("steps", {}), pack=pack)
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
            info = self.target.get_data_info(draw.indices[1])
            images["target"] = {key: info[key] for key in ("img_id", "img_path", "roi_path") if key in info}
            images["source"]["partner_path"] = info["img_path"]

        packed = {}
        with draw.seeded():
            for domain, views in self.views.items():
                shared = self.shared(images[domain])
                packed |= {name: view(copy.deepcopy(shared)) for name, view in views.items()}
        return {key: {name: view[key] for name, view in packed.items()} for key in ("inputs", "data_samples")}
