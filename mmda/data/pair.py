"""The named streams of images that a method trains on, served together."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from mmda.data.cache import SampleCache
from mmda.data.sampler import Draw
from mmda.data.tiled import TiledImages
from mmda.data.transforms import Steps
from mmda.errors import InputError
from mmda.registry import DATASETS

_IMAGE_KEYS = ("img_id", "img_path", "roi_path", "pixels", "rgb")

NamedSteps = Mapping[str, dict | None]


@DATASETS.register_module()
class DomainPair:
    """Serves one image of each of its ``streams`` at a time. Use it with `StreamSampler` and `ViewMaker`.

    Each stream is optional, and only a labelled stream's labels are read. Its samples have ``labelled=True``.
    A stream's config may have ``fixed`` and ``random`` steps of its own, which replace those of the same names.

    Args:
        fixed: The named steps that give the same result each time, such as loading and resizing.
        random: The named steps that follow, ending with packing.
        source: A labelled dataset of the old domain.
        target: Images of the new domain. It is unlabelled, unless its dataset holds a model's predictions.
        labels: A few labelled images of the new domain.
        cache_dir: Where to keep the results of ``fixed`` while training, so that each image is decoded once.
    """

    def __init__(
        self,
        *,
        fixed: NamedSteps,
        random: NamedSteps,
        source: dict | None = None,
        target: dict | None = None,
        labels: dict | None = None,
        cache_dir: str | None = None,
    ) -> None:
        configs = {name: dict(cfg) for name, cfg in dict(source=source, target=target, labels=labels).items() if cfg}
        if not configs:
            raise InputError("A DomainPair needs a source, a target or labels.")
        loading = {name: {**fixed, **cfg.pop("fixed", {})} for name, cfg in configs.items()}
        self.random = {name: Steps(**{**random, **cfg.pop("random", {})}) for name, cfg in configs.items()}
        self.streams: dict[str, Any] = {name: DATASETS.build(cfg) for name, cfg in configs.items()}
        for name, stream in self.streams.items():
            if isinstance(stream, TiledImages):
                loading[name] = {key: stream.step_for_tiles(step) for key, step in loading[name].items()}
        self.fixed = {name: Steps(**steps) for name, steps in loading.items()}
        self.labelled = [
            name for name, stream in self.streams.items() if name != "target" or getattr(stream, "is_predicted", False)
        ]
        sizes = list(map(len, self.streams.values()))
        self.first_slots = dict(zip(self.streams, accumulate([0, *sizes]), strict=False))
        self.cache = SampleCache(cache_dir, sum(sizes)) if cache_dir else None

    @property
    def metainfo(self) -> dict:
        """That of the first stream that has classes, or else of the first."""
        infos = [stream.metainfo for stream in self.streams.values()]
        return next((info for info in infos if info.get("classes")), infos[0])

    def __len__(self) -> int:
        return sum(map(len, self.streams.values()))

    def __getitem__(self, draw: Draw | int) -> dict:
        """For a `Draw`, a sample of each stream, by name. A plain index goes through the streams one after another
        and gives one sample, as mmdet's tools for browsing a dataset expect.
        """
        if isinstance(draw, int):
            name = next(name for name, first in reversed(self.first_slots.items()) if first <= draw)
            return self._sample(name, range(len(self.streams[name]))[draw - self.first_slots[name]])
        with draw.seeded():
            packed = {name: self._sample(name, index) for name, index in zip(self.streams, draw.indices, strict=True)}
        return {key: {name: item[key] for name, item in packed.items()} for key in ("inputs", "data_samples")}

    def _sample(self, name: str, index: int) -> dict:
        stream, first = self.streams[name], self.first_slots[name]

        def load(slot: int) -> dict:
            info = stream.get_data_info(slot - first)
            return self.fixed[name](info if name in self.labelled else {k: info[k] for k in _IMAGE_KEYS if k in info})

        if self.cache and isinstance(stream, TiledImages) and self.cache.wants(first + index):
            for tile in stream.decoded_with(index):  # Otherwise a large image is decoded once for each of its tiles.
                self.cache.get(first + tile, load)
        loaded = self.cache.get(first + index, load) if self.cache else load(first + index)
        facts = dict(labelled=name in self.labelled, unlabelled_classes=loaded.get("unlabelled_classes", []))
        packed = self.random[name](loaded)
        packed["data_samples"].set_metainfo(facts)
        return packed
