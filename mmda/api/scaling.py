"""The scale at which `detect` trains on each dataset, and what its model then stores about that."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmda.api.derived import derived_file
from mmda.data.annotations import Annotations
from mmda.data.images.pictures import Picture
from mmda.data.tiles import Zooms, fitting_zoom
from mmda.deploy.found import NOTHING, confident
from mmda.deploy.predictor import Predictor
from mmda.deploy.scale import Evidence, ObjectScale
from mmda.deploy.zoom_search import PROBES, ZoomFinder
from mmda.sampling import evenly

_NEW_DOMAIN = ("target", "labels")
_MUCH_LARGER = 1.5
_DESCRIBED_WINDOWS = 16
_CROWD = 50


class Scaling:
    """The zooms of a run's datasets. Where they are all ``None``, the recipe is left as it is.

    Args:
        read: The datasets by role.
        resize: The model's ``scale`` and ``keep_ratio``.
        zoom: The user's own for the new domain.
    """

    def __init__(self, read: Mapping[str, Annotations], resize: Mapping[str, Any], zoom: float | None) -> None:
        self.read, self.resize, self.zoom = read, resize, zoom
        self.new = [read[role] for role in _NEW_DOMAIN if role in read]
        self.source_zooms = _zooms_of([read["source"]]) if "source" in read else Zooms()
        self.new_zooms = _zooms_of(self.new, zoom)
        self.settled: list[Any] = []
        """The groups whose zoom the labels have decided."""
        self.reference = ObjectScale()
        """The scale of the objects that the model has learnt, or will learn first."""

    def learn_from(self, role: str, zoom: float | None) -> None:
        """Take the labelled dataset ``role``, enlarged by ``zoom``, as the reference."""
        if role == "source":
            zooms = self.source_zooms = _zooms_of([self.read[role]], zoom)
        else:
            zooms = self.new_zooms = _zooms_of(self.new, self.zoom or zoom)
            self.settled = [zooms.group_of(header.size) for header in self.read[role].headers.values()]
        boxes = [
            np.array(box[1:5]) * (zooms.of(record.size) or fitting_zoom(record.size, self.resize))
            for record in self.read[role].records
            if record.size
            for box in record.boxes
        ]
        headers = list(self.read[role].headers.values())
        self.reference = ObjectScale.of(headers, zooms, self.resize, np.reshape(boxes, (-1, 4)))

    def find_zooms(self, predictor: Predictor, work_dir: Path, model_name: str, with_source: bool = False) -> None:
        """Search for the new domain's zooms, and say what they are. The answer is kept in ``work_dir``."""
        if with_source and "source" in self.read:
            self.source_zooms = self._found([self.read["source"]], predictor, work_dir, model_name)
        if not self.zoom:
            self.new_zooms = self._found(self.new, predictor, work_dir, model_name)
        for least, most, zoom in self.new_zooms:
            sides = f"{least} px" if least == most else f"{least} to {most} px"
            how = f"cut into tiles at {zoom:.3g} times their size" if zoom else "resized whole to the model's size"
            print(f"The new domain's images of {sides} are {how}." + " --zoom overrides that." * (not self.zoom))

    def _found(self, datasets: Sequence[Annotations], predictor: Predictor, work_dir: Path, model_name: str) -> Zooms:
        """Images of the model's usual size are searched too, if it knows its objects' size: the lens may differ."""
        zooms, finder = _zooms_of(datasets), ZoomFinder(predictor.network, self.reference)
        images = [(data, path) for data in datasets for path in data.headers]
        for group in zooms:
            members = evenly([(d, path) for d, path in images if zooms.group_of(d.headers[path].size) is group], PROBES)
            if settled := next((old for old in self.settled if old[:2] == group[:2]), None):
                group[2] = settled[2]
                continue
            header = members[0][0].headers[members[0][1]]
            is_known, group[2] = finder.known(header)
            if is_known and (not self.reference.object_side or (self.reference.microns and header.pixel_size)):
                continue
            search, paths = partial(_searched, finder, members), [path for _, path in members]
            group[2] = json.loads(derived_file(work_dir, ["zoom", model_name], paths, search).read_text())
        return zooms

    def tiled(self, name: str, role: str) -> dict[str, Any] | None:
        """The config of the dataset ``role`` in tiles, if it needs them. The ``name`` may be ``palette``."""
        zooms = (
            self._palette_zooms() if name == "palette" else self.source_zooms if role == "source" else self.new_zooms
        )
        if not self._needs_tiles("target" if role == "model_labelled" else role, zooms):
            return None
        parts = dict(
            dataset=dict(_use_=f"datasets.{role}"), zooms=copy.deepcopy(list(zooms)), resize=dict(_use_="resize")
        )
        return dict(type="mmda.TiledImages", **parts)

    def _needs_tiles(self, role: str, zooms: Zooms) -> bool:
        return any(zooms.of(header.size) or header.by_region for header in self.read[role].headers.values())

    def _palette_zooms(self) -> Zooms:
        """Before the scale is known. Shrinking a wide field would average away its contrast."""
        zooms, usual = _zooms_of([self.read["target"]], self.zoom), max((g[1] for g in self.source_zooms), default=0)
        is_tiled = any(zoom for *_, zoom in self.source_zooms)
        for group in zooms if usual and not self.zoom else ():
            group[2] = self.reference.pixel_zoom if is_tiled or group[0] > _MUCH_LARGER * usual else None
        return zooms

    def test_settings(self) -> dict[str, Any]:
        """The config entries that score the test set as `Predictor` sees it, if the stock loop would not."""
        if not (test := self.read.get("test")):
            return {}
        scale = self._scale(NOTHING)
        is_plain = all(scale.zooms.covers(h.size) for h in test.headers.values()) and not self._needs_tiles(
            "test", scale.zooms
        )
        if is_plain and not self.zoom and max(record.objects for record in test.records) <= _CROWD:
            return {}
        scale = replace(scale, object_side=self.reference.object_side, spread=self.reference.spread)
        return dict(test_cfg=dict(type="mmda.TiledTestLoop", zoom=self.zoom, **scale.as_facts()))

    def _scale(self, boxes: np.ndarray) -> ObjectScale:
        datasets, zooms = self._described()
        scale = ObjectScale.of([h for data in datasets for h in data.headers.values()], zooms, self.resize, boxes)
        scale.largest = max(filter(None, [scale.largest, self.reference.largest]), default=None)
        return scale

    def _described(self) -> tuple[list[Annotations], Zooms]:
        return (self.new, self.new_zooms) if self.new else ([self.read["source"]], self.source_zooms)

    def facts(self, predictor: Predictor, smoke: bool) -> dict[str, Any]:
        """The trained model's `ObjectScale`, from its own boxes in the images that it was last trained on."""
        (datasets, zooms), finder = self._described(), ZoomFinder(predictor.network, self.reference)
        members = evenly(
            [(data, path) for data in datasets for path in data.headers], 0 if smoke else _DESCRIBED_WINDOWS
        )
        found = [NOTHING]
        for data, path in members:
            picture = Picture.of_file(path, data.reader)
            zoom = zooms.of(picture.size) or finder.fit(picture)
            found.append(finder.probe([picture], zoom, _DESCRIBED_WINDOWS // len(members)).found)
        evidence = Evidence(np.concatenate(found), 1)
        return replace(self._scale(confident(evidence.found)), purity=evidence.purity).as_facts()


def _zooms_of(datasets: Sequence[Annotations], zoom: float | None = None) -> Zooms:
    sizes = [header.size for dataset in datasets for header in dataset.headers.values()]
    return Zooms([least, most, zoom] for least, most, _ in Zooms.for_sizes(sizes)) if sizes else Zooms()


def _searched(finder: ZoomFinder, members: list[tuple[Annotations, str]]) -> str:
    zoom, _ = finder.search([Picture.of_file(path, data.reader) for data, path in members])
    return json.dumps(zoom and round(zoom, 4))
