"""A labelled source and an unlabelled target, served together."""

from collections.abc import Mapping

from mmengine.dataset import BaseDataset

from mmda.data.cache import SampleCache
from mmda.data.datasets import ModelLabelledImages
from mmda.data.sampler import Draw
from mmda.data.transforms import Steps
from mmda.registry import DATASETS


@DATASETS.register_module()
class DomainPair:
    """Serves one source image and one target image at a time. Use it with `StreamSampler` and `ViewMaker`.

    Only the paths of the target are read, so its labels cannot reach training. The exception is
    `ModelLabelledImages`, whose boxes take the place of the teacher's.

    Args:
        source: A labelled dataset.
        target: Any dataset of images, or ``None``.
        fixed: The named steps that give the same result each time, such as loading and resizing.
        random: The named steps that follow, ending with packing.
        cache_dir: Where to keep the results of ``fixed`` while training, so that each image is decoded once.
    """

    def __init__(
        self,
        *,
        source: dict,
        target: dict | None,
        fixed: Mapping[str, dict | None],
        random: Mapping[str, dict | None],
        cache_dir: str | None = None,
    ) -> None:
        self.source: BaseDataset = DATASETS.build(source)
        self.streams = [self.source, DATASETS.build(target)] if target else [self.source]
        self.model_labelled = bool(target) and isinstance(self.streams[1], ModelLabelledImages)
        self.fixed, self.random = Steps(**fixed), Steps(**random)
        self.cache = SampleCache(cache_dir, sum(map(len, self.streams))) if cache_dir else None

    @property
    def metainfo(self) -> dict:
        return self.source.metainfo

    def __len__(self) -> int:
        return max(map(len, self.streams))

    def __getitem__(self, draw: Draw | int) -> dict:
        if isinstance(draw, int):
            draw = Draw(tuple(draw % len(stream) for stream in self.streams), draw)
        slots = [draw.indices[0], *(len(self.source) + index for index in draw.indices[1:])]
        with draw.seeded():
            packed = [
                self.random(self.cache.get(slot, self._load) if self.cache else self._load(slot)) for slot in slots
            ]
        if self.model_labelled:
            packed[1]["data_samples"].set_metainfo(dict(model_labelled=True))
        domains = dict(zip(("source", "target"), packed, strict=False))
        return {key: {name: item[key] for name, item in domains.items()} for key in ("inputs", "data_samples")}

    def _load(self, slot: int) -> dict:
        if slot < len(self.source):
            return self.fixed(self.source.get_data_info(slot))
        info = self.streams[1].get_data_info(slot - len(self.source))
        allowed = ("img_id", "img_path", "roi_path", *(["instances"] if self.model_labelled else []))
        return self.fixed({key: info[key] for key in allowed if key in info})
