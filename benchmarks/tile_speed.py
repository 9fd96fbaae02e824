"""The cost of large images, in CPU time: beside SAHI, on a slide, and in a training step with a crowd.

RUN is a finished `detect`, and LABELS a COCO file of images like its target. `sahi` needs `pip install sahi`.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from defaults import coco_scores
from large_images import labelled_images, mosaics, write_dataset
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from PIL import Image

import mmda
from mmda.compat import CONFIG_DIR
from mmda.data.matching import Detection
from mmda.data.tiles import cut_tiles
from mmda.deploy.prediction import Prediction
from mmda.engine.config import read_config
from mmda.engine.plan import plan_stages
from mmda.registry import MODELS


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return round(time.process_time() - start, 2), result


def beside_sahi(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """An 8 x 8 mosaic. SAHI runs the export through mmdet, on as many tiles of the same size."""
    from sahi.models.mmdet import MmdetDetectionModel
    from sahi.predict import get_sliced_prediction

    (mosaic,) = mosaics(labelled_images(args.labels, 64), 8)
    labels, predictor = write_dataset([mosaic], args.labels, folder), mmda.Predictor(args.run)
    tiled, zoom = predictor.detector().tiled, predictor.facts["scale"]["pixel_zoom"]
    tiles = cut_tiles((round(mosaic[0].width * zoom), round(mosaic[0].height * zoom)), tiled.tile, tiled.overlap)
    width, height = tiles[0].window[2:]
    step_x, step_y = (int(np.diff(np.unique([tile.window[axis] for tile in tiles])).max()) for axis in (0, 1))
    slices = dict(slice_width=round(width / zoom), slice_height=round(height / zoom))
    overlaps = dict(overlap_width_ratio=1 - step_x / width, overlap_height_ratio=1 - step_y / height)

    mmda.Run(args.run).export(folder / "export", onnx=False)
    with open(config := folder / "export/config.py", "a") as file:
        file.write("train_dataloader = test_dataloader\n")  # SAHI looks there for masks.
    files = dict(model_path=str(folder / "export/model.pth"), config_path=str(config))
    model = MmdetDetectionModel(**files, device="cpu", confidence_threshold=0.05, image_size=max(width, height))

    def with_sahi(path: Path) -> Prediction:
        found = get_sliced_prediction(str(path), model, **slices, **overlaps, verbose=0).object_prediction_list
        boxes = [Detection(box.category.name, box.score.value, tuple(box.bbox.to_xyxy())) for box in found]
        return Prediction(str(path), mosaic[0].size, boxes)

    image = folder / "images/0.png"
    runs = dict(mmda=lambda: predictor(image)[0], sahi=lambda: with_sahi(image))
    results: dict[str, Any] = dict(tiles=len(tiles))
    for name, run in runs.items():
        seconds, prediction = timed(run)
        results[name] = dict(
            seconds=seconds, **coco_scores(lambda _, found=prediction: [found], labels, only_ap50=True)
        )
    return results


def slide(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """A mosaic repeated over a tiled TIFF of 2,000 pixels and one of ``--side``."""
    pattern, results = np.asarray(next(mosaics(labelled_images(args.labels, 64), 8))[0]), dict[str, Any]()
    predictor = mmda.Predictor(args.run)

    def tiles(side: int) -> Iterator[np.ndarray]:
        for y, x in np.ndindex(-(-side // 512), -(-side // 512)):
            rows = pattern.take(range(512 * y, 512 * y + 512), 0, mode="wrap")
            yield rows.take(range(512 * x, 512 * x + 512), 1, mode="wrap")

    for side in (2000, args.side):
        layout: dict[str, Any] = dict(shape=(side, side, 3), dtype="u1", tile=(512, 512), compression="jpeg")
        tifffile.imwrite(path := folder / f"{side}.tif", tiles(side), **layout)
        seconds, (prediction,) = timed(lambda path=path: predictor(path))  # type: ignore[misc]
        megapixels, peak = side**2 / 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        per_megapixel = dict(
            seconds=round(seconds / megapixels, 2), objects=round(len(prediction.confident()) / megapixels)
        )
        results[str(side)] = dict(per_megapixel=per_megapixel, peak_gb=round(peak, 2))
    return results


def crowd(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """A burn-in step of the small network on four whole images of 1,024 pixels, with 50 and 2,000 boxes in each."""
    results, rng = {}, np.random.default_rng(0)
    for count in (50, 2000):
        pixels = Image.fromarray(rng.integers(256, size=(1024, 1024, 3), dtype=np.uint8))
        boxes = [
            dict(category_id=1, bbox=box)
            for box in rng.integers([0, 0, 10, 10], [1000, 1000, 24, 24], (count, 4)).tolist()
        ]
        (like := folder / "like.json").write_text(json.dumps(dict(categories=[dict(id=1, name="object")])))
        labels = str(write_dataset([(pixels, boxes)] * 4, like, folder / str(count)))
        data = {"datasets.source.path": labels, "datasets.target": None, "datasets.test": None}
        options = dict(data, pretrained=None, image_scale=(1024, 1024), work_dir=str(folder))
        cfg = read_config(CONFIG_DIR / "source_only/source-only_faster-rcnn_r18_clear2fog.py", options)
        results[str(count)] = _step_seconds(plan_stages(cfg)[0].cfg)
    return results


def _step_seconds(cfg: dict[str, Any]) -> float:
    with DefaultScope.overwrite_default_scope("mmda"):
        plain = Config(cfg)
        model = MODELS.build(plain.model).train()
        optimizer, batches = (
            build_optim_wrapper(model, plain.optim_wrapper),
            iter(Runner.build_dataloader(plain.train_dataloader, seed=0)),
        )
        return float(np.median([timed(lambda: model.train_step(next(batches), optimizer))[0] for _ in range(4)][1:]))


if __name__ == "__main__":
    measures = dict(sahi=beside_sahi, slide=slide, crowd=crowd)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=list(measures))
    parser.add_argument("--run", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--side", type=int, default=20_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measures[args.measure](args, Path(folder))))
