"""Detection on mosaics and enlargements of real test images, against the same images one at a time.

RUNS is the work directory of `defaults.py`. No option says what an image is.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from defaults import PAIRS, add_recipe_argument, add_schedule_argument, coco_scores, recipe_of, schedule_of
from PIL import Image

import mmda

Labelled = tuple[Image.Image, list[dict]]


def labelled_images(labels: Path, count: int) -> list[Labelled]:
    """Images from all over the dataset, brought to its median size so that they fill a grid."""
    content = json.loads(labels.read_text())
    size = tuple(int(np.median([image[key] for image in content["images"]])) for key in ("width", "height"))
    chosen = np.random.default_rng(0).permutation(content["images"])
    images = []
    for entry in (chosen[index % len(chosen)] for index in range(count)):
        boxes = [box for box in content["annotations"] if box["image_id"] == entry["id"]]
        images.append(resized((Image.open(labels.parent / entry["file_name"]).convert("RGB"), boxes), size))
    return images


def resized(labelled: Labelled, size: tuple[int, ...]) -> Labelled:
    image, boxes = labelled
    factors = np.tile(np.divide(size, image.size), 2)
    return image.resize((size[0], size[1])), [dict(box, bbox=(box["bbox"] * factors).tolist()) for box in boxes]


def mosaics(images: list[Labelled], across: int) -> Iterator[Labelled]:
    width, height = images[0][0].size
    for start in range(0, len(images) - across**2 + 1, across**2):
        mosaic, boxes = Image.new("RGB", (across * width, across * height)), list[dict]()
        for index, (image, own) in enumerate(images[start : start + across**2]):
            corner = index % across * width, index // across * height
            mosaic.paste(image, corner)
            boxes += [dict(box, bbox=np.add(box["bbox"], [*corner, 0, 0]).tolist()) for box in own]
        yield mosaic, boxes


def variant(name: str, images: list[Labelled]) -> list[Labelled]:
    """``half`` and ``twice`` are other magnifications in images of the usual size."""
    width, height = size = images[0][0].size
    if name == "enlarged":
        return [resized(image, (3 * width, 3 * height)) for image in images]
    if name == "half":
        return [resized(mosaic, size) for mosaic in mosaics(images, 2)]
    if name == "twice":
        return [resized(_middle(image), size) for image in images]
    return list(mosaics(images, int(name[0])))


def _middle(labelled: Labelled) -> Labelled:
    (width, height), boxes = labelled[0].size, []
    window = np.array([width // 4, height // 4, width // 4 + width // 2, height // 4 + height // 2])
    for box in labelled[1]:
        x, y, w, h = box["bbox"]
        x1, y1, x2, y2 = np.clip([x, y, x + w, y + h], np.tile(window[:2], 2), np.tile(window[2:], 2)).tolist()
        if 4 * (x2 - x1) * (y2 - y1) >= w * h:
            boxes.append(dict(box, bbox=[x1 - window[0].item(), y1 - window[1].item(), x2 - x1, y2 - y1]))
    return labelled[0].crop(tuple(window.tolist())), boxes


def write_dataset(images: list[Labelled], like: Path, folder: Path) -> Path:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    entries, annotations = [], list[dict]()
    for index, (image, boxes) in enumerate(images):
        image.save(folder / f"images/{index}.png", compress_level=1)
        entries.append(dict(id=index, file_name=f"images/{index}.png", width=image.width, height=image.height))
        for box in boxes:
            area = box["bbox"][2] * box["bbox"][3]
            annotations.append(dict(box, id=len(annotations) + 1, image_id=index, area=area, iscrowd=0))
    content = dict(images=entries, annotations=annotations, categories=json.loads(like.read_text())["categories"])
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


def score(predictor: Any, images: list[Labelled], like: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return coco_scores(predictor, write_dataset(images, like, Path(folder)), only_ap50=True)["AP50"]


def at_predict(pair: str, args: argparse.Namespace) -> dict[str, Any]:
    """For each kind of image: AP50, and that of the same images one at a time."""
    labels = args.data / PAIRS[pair][1] / f"{args.split}.json"
    predictor, images = mmda.Predictor(args.runs / f"{pair}_0/default"), labelled_images(labels, 64)
    counts = {"3x3": 36, "8x8": 64, "enlarged": 36}
    singly = {count: score(predictor, images[:count], labels) for count in {counts[name] for name in args.kinds}}
    return {
        name: (score(predictor, variant(name, images[: counts[name]]), labels), singly[counts[name]])
        for name in args.kinds
    }


def as_target(pair: str, args: argparse.Namespace) -> dict[str, Any]:
    """For each kind of target: AP50 after adapting to it, and that of the ordinary run on the same test objects."""
    (source, target), results = (args.data / domain for domain in PAIRS[pair]), {}
    labels, ordinary = target / f"{args.split}.json", args.runs / f"{pair}_0/default"
    train, test = labelled_images(target / "train.json", 144), labelled_images(labels, 64)
    for name in args.kinds:
        folder, used = args.runs / f"{pair}_0/{name}", test[: 63 if name == "3x3" else 64]
        write_dataset(variant(name, train), labels, folder / "target")
        start = dict(load_from=str(ordinary.absolute() / "burn_in/model.pth")) if args.warm_start else {}
        options = dict(work_dir=folder / "run", resume=True, cfg_options=schedule_of(args) | start)
        with recipe_of(args):
            run = mmda.detect(source / "train.json", folder / "target/images", **options)
        plain = list(map(_middle, used)) if name == "twice" else used
        # A crop is shown to the ordinary model at its usual magnification.
        usual = mmda.Predictor(
            ordinary, zoom=mmda.Predictor(ordinary).facts["scale"]["pixel_zoom"] if name == "twice" else None
        )
        results[name] = score(run.predictor, variant(name, used), labels), score(usual, plain, labels)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("when", choices=["predict", "target"], help="when the model first meets such images")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, default=Path("work_dirs/defaults"))
    parser.add_argument("--pairs", nargs="+", choices=list(PAIRS), default=list(PAIRS))
    kinds = ["3x3", "8x8", "enlarged", "half", "twice"]
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds[:3], help="the last two only as a target")
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--warm-start", action="store_true", help="begin each burn-in from the ordinary run's")
    add_recipe_argument(parser)
    add_schedule_argument(parser)
    args = parser.parse_args()
    for pair in args.pairs:
        start = time.process_time()
        result = (at_predict if args.when == "predict" else as_target)(pair, args)
        print(
            json.dumps(dict(pair=pair, **result, core_minutes=round((time.process_time() - start) / 60, 1))), flush=True
        )
