"""What the default counter does beyond its error: points, classes, unfamiliar images, and images of other sizes."""

import argparse
import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from counting_tables import PAIRS, data_root, runs
from experiments import Cell
from PIL import Image

import mmda
from mmda.data import formats
from mmda.data.images import read_image
from mmda.evaluation.counts import score_counts

_SCORED, _ENLARGED, _UNRELATED = 100, 10, 8
_CLASS_PAIR = "count_raabin2bccd"


def _test_records(args: argparse.Namespace, pair: str) -> list:
    return formats.read((data_root(args, pair) / PAIRS[pair].target.format("test")).absolute()).records


def points(args: argparse.Namespace) -> Iterator[Cell]:
    """Localisation F1 in percent, on up to 100 test images."""
    for row, pair, k, folder, _ in runs(args, ["points", "recommended"], [10]):
        records = _test_records(args, pair)[:_SCORED]
        predictions = mmda.Predictor(folder)([record.path for record in records])
        scores = score_counts(predictions, records, PAIRS[pair].radius, resamples=2).metrics
        if (f1 := scores.get("point_F1")) is not None:
            yield f"{row}, k = {k}", pair.removeprefix("count_"), f1


def _mosaic(images: Sequence[np.ndarray], side: int) -> np.ndarray:
    return np.concatenate([np.concatenate(images[row * side : (row + 1) * side], 1) for row in range(side)])


def sizes(args: argparse.Namespace) -> Iterator[Cell]:
    """In percent, how far the count of a mosaic or an enlargement is from that of its parts, and an empty image's."""
    for row, pair, _, folder, _ in runs(args, ["recommended"], [10]):
        predictor, column = mmda.Predictor(folder), pair.removeprefix("count_")
        records = _test_records(args, pair)
        images = [read_image(record.path) for record in records if record.size == records[0].size][:64]
        counts = np.resize([prediction.count for prediction in predictor(images)], 64)
        images = [images[i % len(images)] for i in range(64)]
        for side in (3, 8):
            (whole,) = predictor([_mosaic(images, side)])
            yield f"{row}, {side} x {side} mosaic", column, 100 * (whole.count / counts[: side**2].sum() - 1)
        size = 3 * images[0].shape[1], 3 * images[0].shape[0]
        enlarged = predictor(
            [Image.fromarray(image).resize(size, Image.Resampling.BICUBIC) for image in images[:_ENLARGED]]
        )
        changes = 100 * (np.array([prediction.count for prediction in enlarged]) / counts[:_ENLARGED] - 1)
        yield f"{row}, enlarged 3 times, mean", column, float(changes.mean())
        yield f"{row}, enlarged 3 times, worst", column, float(changes[np.abs(changes).argmax()])
        empty = np.median(images[0], (0, 1)) + np.random.default_rng(0).normal(0, 2, images[0].shape)
        empty[100:104, 100:104] = 255
        yield (
            f"{row}, objects in an empty image with a speck",
            column,
            predictor([empty.clip(0, 255).astype(np.uint8)])[0].count,
        )


def unfamiliar(args: argparse.Namespace) -> Iterator[Cell]:
    """The percentage of flagged images among those of the other pairs' targets."""
    for row, pair, _, folder, _ in runs(args, ["recommended"], [10]):
        others = [record.path for other in PAIRS if other != pair for record in _test_records(args, other)[:_UNRELATED]]
        flags = [prediction.is_unfamiliar for prediction in mmda.Predictor(folder)(others)]
        yield row, pair.removeprefix("count_"), 100 * float(np.mean(flags))


def _points_table(records: Sequence, names: Sequence[str], path: Path) -> Path:
    """The centres of the boxes of some classes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "x", "y", "class"])
        for record in records:
            rows = [((b.x1 + b.x2) / 2, (b.y1 + b.y2) / 2, b.name) for b in record.boxes if b.name in names]
            table.writerows((record.path, *row) for row in rows or [("", "", "")])
    return path


def classes(args: argparse.Namespace) -> Iterator[Cell]:
    """Each class's MSE from points on 10 images, counted in one run and in a run of its own."""
    root, marks = data_root(args, _CLASS_PAIR).absolute(), PAIRS[_CLASS_PAIR]
    source, pool, test = (
        formats.read(root / str(path).format(split))
        for path, split in ((marks.source, "train"), (marks.target, "train"), (marks.target, "test"))
    )
    generated = args.work_dir / "generated/model.pth"  # The first stage is the same for any data.
    for draw in args.seeds or range(3):
        labelled = [pool.records[i] for i in np.random.default_rng(draw).permutation(len(pool.records))[:10]]
        for names in (pool.classes, *([name] for name in pool.classes)):
            folder = args.work_dir.absolute() / "classes" / f"{'_'.join(names)}_{draw}"
            tables = {
                role: _points_table(records, names, folder.with_name(f"{folder.name}_{role}.csv"))
                for role, records in dict(source=source.records, labels=labelled, val=test.records).items()
            }
            options: dict[str, object] = {"stages.pretrain.test_dataloader": None}
            if generated.exists():
                options |= {"stages.generated": None, "stages.pretrain.model.checkpoint": str(generated.absolute())}
            scores = mmda.count(**tables, work_dir=folder, resume=True, cfg_options=options).metrics
            row = "one run" if len(names) > 1 else "a run of its own"
            yield from ((row, name, scores.get(f"MSE/{name}", scores["MSE"])) for name in names)


TABLES = {
    "counting-points": points,
    "counting-sizes": sizes,
    "counting-unfamiliar": unfamiliar,
    "counting-classes": classes,
}
