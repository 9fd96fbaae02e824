"""A public COCO detector as a second teacher, for those of a user's classes that it knows."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from mmdet.datasets import CocoDataset

from mmda.api.derived import affordable, derived_file, image_root, relative_names
from mmda.data.annotations import Annotations, Box
from mmda.data.class_names import ClassMatcher
from mmda.data.tiles import Zooms
from mmda.deploy.found import overlaps
from mmda.deploy.loading import load_trained
from mmda.deploy.outputs.coco import coco_text
from mmda.deploy.prediction import Prediction
from mmda.deploy.predictor import Predictor
from mmda.deploy.scale import ObjectScale
from mmda.deploy.self_labels import InputChange, label_images
from mmda.errors import InputError
from mmda.sampling import evenly

DEFAULT = "facebook/detr-resnet-50"
CUT, UNCERTAIN_ABOVE = 0.8, 0.4
CPU_FIELDS, GPU_FIELDS = 300, 5000
_CPU_SCALE = (800, 480)
_CHECKED_IMAGES, _FEWEST_BOXES, _LEAST_AGREEMENT = 16, 3, 0.5
_OTHER_NAMES = dict(
    person=("people", "pedestrian", "human"),
    car=("vehicle", "automobile"),
    truck=("lorry", "vehicle"),
    bus=("vehicle",),
    bicycle=("bike",),
    motorcycle=("motorbike",),
    airplane=("aeroplane", "plane", "aircraft"),
    boat=("ship",),
    couch=("sofa",),
    cow=("cattle",),
    tv=("tvmonitor", "television"),
)


def matching_classes(public: Iterable[str], own: Sequence[str]) -> dict[str, str]:
    """For each public class that means one of ``own``, that one. Case, spaces and a plural's s do not count."""

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold())).rstrip("es")

    named = {plain(name): name for name in reversed(own)}
    matches = {name: [named.get(plain(other)) for other in (name, *_OTHER_NAMES.get(name, ()))] for name in public}
    return {name: next(filter(None, found)) for name, found in matches.items() if any(found)}


@dataclass(frozen=True)
class PublicDetector:
    """``name`` is anything that ``--model`` takes."""

    name: str
    classes: Sequence[str]
    device: str
    zooms: Zooms
    """Those of the target, and then of the source."""
    fields: float
    """How many ordinary images it may label."""
    class_map: Mapping[str, str | None] = field(default_factory=dict)
    """That of the source's labels."""

    @property
    def may_help(self) -> bool:
        """Nothing is downloaded for classes that the default does not know."""
        return self.name != DEFAULT or bool(matching_classes(CocoDataset.METAINFO["classes"], self.classes))

    def labels(
        self, source: Annotations, target: Annotations, teacher: Predictor, key: str, work_dir: Path
    ) -> Path | None:
        """A COCO file of its boxes in the target, or ``None`` if it is of no use. ``key`` identifies ``teacher``.

        Of a target that is too large to label, it also lists as many images again with no boxes, for the first teacher
        alone. With all of them, a short schedule would seldom meet a labelled one.
        """
        root, everything = image_root(target), teacher.items(target)
        items = affordable(everything, self.zooms, self.fields)
        if not items:
            print(f"The target's images are too large for {self.name} to label in time, so it is not used.")
            return None
        labelled = {item["img_path"] for item in items}
        others = evenly([item for item in everything if item["img_path"] not in labelled], len(items))
        names = relative_names(items + others, root)

        def text() -> str:
            try:
                public = self._loaded()
                renames = self._trusted(public, source, items, teacher)
            except InputError as error:
                if self.name != DEFAULT:
                    raise
                print(
                    f"Warning: going on without the public detector. {error} To use it offline, fetch "
                    f"https://huggingface.co/{DEFAULT} and give its folder as --public-detector.",
                    file=sys.stderr,
                )
                return "null"
            if not renames:
                print(f"{self.name} does not find your classes in these images, so it is not used.")
                return "null"
            print(f"{self.name} is a second teacher for: {', '.join(dict.fromkeys(renames.values()))}.", flush=True)
            predictions = [_renamed(found, renames) for found in label_images(public, items, InputChange())]
            predictions += [Prediction(item["img_path"], item["size"], []) for item in others]
            return coco_text(dict(zip(names, predictions, strict=True)), self.classes)

        file = derived_file(work_dir, [self.name, key, names, self.zooms], [item["img_path"] for item in items], text)
        return file if self.classes_in(file) else None

    def classes_in(self, file: Path) -> list[int]:
        """The indices of the classes that a file of `labels` has a sure box of."""
        if not (content := json.loads(file.read_text())):
            return []
        found = {box["category_id"] for box in content["annotations"] if box["score"] >= CUT}
        return [self.classes.index(entry["name"]) for entry in content["categories"] if entry["id"] in found]

    def _loaded(self) -> Predictor:
        trained = load_trained(self.name)
        if self.device == "cpu" and trained.resize["keep_ratio"] and min(trained.resize["scale"]) > min(_CPU_SCALE):
            trained.steps["Resize"]["scale"] = _CPU_SCALE
        trained.facts = ObjectScale(self.zooms).as_facts()
        if not (known := matching_classes(trained.classes, self.classes)):
            raise InputError(f"{self.name} knows none of the classes {', '.join(self.classes)}.")
        return Predictor(trained, classes=list(known), device=self.device)

    def _trusted(self, public: Predictor, source: Annotations, items: list[dict], teacher: Predictor) -> dict[str, str]:
        """`matching_classes`, for the classes whose sure boxes agree with the source's labels or with the teacher.

        That rules out images that the public detector cannot read, and a name that the user gives another meaning.
        """
        renames, items = (
            matching_classes(public.classes, self.classes),
            affordable(items, self.zooms, _CHECKED_IMAGES) or items[:1],
        )
        on_target = [_renamed(found, renames) for found in public.stream(items)]
        seen = [[Box(name, *box) for name, _, box in found.detections or ()] for found in teacher.stream(items)]
        trusted = self._agreeing(on_target, seen)
        if (
            doubted := {name for found in on_target for name, score, _ in found.detections or () if score >= CUT}
            - trusted
        ):
            in_doubt = {name: own for name, own in renames.items() if own in doubted}
            trusted |= self._agreeing_with_labels(public, in_doubt, source)
        return {name: own for name, own in renames.items() if own in trusted}

    def _agreeing_with_labels(self, public: Predictor, renames: dict[str, str], source: Annotations) -> set[str]:
        """An image says nothing about a class that its set of labels does not name."""
        matcher = ClassMatcher(self.classes, self.class_map)
        own_names = matcher.matches(source.classes)
        records, predictions, truth = {record.path: record for record in source.records}, [], []
        named: dict[tuple[str, ...], dict[str, str]] = {(): renames}
        for names in source.label_sets:
            unnamed = matcher.unnamed(names)
            named[names] = {name: own for name, own in renames.items() if own not in unnamed}
        items = [item for item in public.items(source) if named[records[item["img_path"]].named_classes]]
        for found in public.stream(affordable(items, self.zooms, _CHECKED_IMAGES)) if items else ():
            record = records[found.path]
            predictions.append(_renamed(found, named[record.named_classes]))
            truth.append([box._replace(name=own_names[box.name]) for box in record.boxes if box.name in own_names])
        return self._agreeing(predictions, truth)

    def _agreeing(self, predictions: Sequence[Prediction], others: Sequence[Sequence[Box]]) -> set[str]:
        """The classes with enough sure boxes, of which enough have one of ``others`` of that name in their place."""
        agreeing = set()
        for name in self.classes:
            matched: list[bool] = []
            for found, boxes in zip(predictions, others, strict=True):
                ours = [(*d.box, 1, 0) for d in found.detections or () if d.name == name and d.score >= CUT]
                theirs = [(*box[1:5], 1, 0) for box in boxes if box.name == name]
                ious, _ = overlaps(np.reshape(ours, (-1, 6)), np.reshape(theirs, (-1, 6)))
                matched += [bool((row >= 0.5).any()) for row in ious]
            if sum(matched) >= max(_FEWEST_BOXES, _LEAST_AGREEMENT * len(matched)):
                agreeing.add(name)
        return agreeing


def _renamed(prediction: Prediction, renames: dict[str, str]) -> Prediction:
    kept = [found._replace(name=renames[found.name]) for found in prediction.detections or () if found.name in renames]
    return prediction._replace(detections=kept)
