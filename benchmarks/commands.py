"""Time the commands: ``inspect`` as a dataset grows tenfold, and ``predict`` cold and against ``DetInferencer``."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from PIL import Image

import mmda


def inspect_cost(images: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        Image.effect_noise((320, 240), 10).save(root / "0.jpg", quality=10)
        for index in range(1, images):
            (root / f"{index}.jpg").write_bytes((root / "0.jpg").read_bytes())
        content = dict(
            images=[dict(id=i, file_name=f"{i}.jpg", width=320, height=240) for i in range(images)],
            annotations=[dict(image_id=i, category_id=0, bbox=[n, n, 20, 20]) for i in range(images) for n in range(8)],
            categories=[dict(id=0, name="object")],
        )
        (root / "boxes.json").write_text(json.dumps(content))
        # A small go-between, because a child's peak memory starts at its parent's.
        watcher = (
            "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
        )
        command = [sys.executable, "-c", watcher, sys.executable, "-m", "mmda", "inspect", str(root / "boxes.json")]
        start = time.perf_counter()
        peak = int(subprocess.check_output(command).split()[-1])
        return dict(images=images, seconds=round(time.perf_counter() - start, 1), peak_mb=peak // 1024)


def cold_start(*words: object, runs: int = 5) -> dict[str, float]:
    """The median wall and CPU seconds of a command in a new process."""
    walls, cpus = [], []
    for _ in range(runs):
        start, before = time.perf_counter(), os.times()
        status = subprocess.run([sys.executable, "-m", "mmda", *map(str, words)], capture_output=True).returncode
        walls.append(time.perf_counter() - start)
        cpus.append(sum(os.times()[2:4]) - sum(before[2:4]))
    return dict(status=status, seconds=round(median(walls), 2), cpu_seconds=round(median(cpus), 2))


def cost_per_image(predict: Callable[[str], object], images: Path) -> dict[str, float]:
    """After one image, which warms it up."""
    predict(str(min(images.iterdir())))
    start, cpu_start, count = time.perf_counter(), time.process_time(), len(os.listdir(images))
    predict(str(images))
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return dict(ms=round(1000 * wall / count, 1), cpu_ms=round(1000 * cpu / count, 1))


def predict_cost(export: Path, images: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        out = ["--out", Path(folder, "boxes.json")]
        one, mistyped = (cold_start("predict", export, path, *out) for path in (min(images.iterdir()), images / "typo"))
    ours = cost_per_image(mmda.Predictor(export), images)

    from mmdet.apis import DetInferencer

    inferencer = DetInferencer(str(export / "config.py"), str(export / "model.safetensors"), show_progress=False)
    stock = cost_per_image(inferencer, images)
    speedup = {key: round(stock[key] / ours[key], 2) for key in ours}
    return dict(one_image=one, mistyped_path=mistyped, folder=ours, inferencer=stock, speedup=speedup)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predict", nargs=2, type=Path, metavar=("EXPORT", "IMAGES"), help="time predict, not inspect")
    args = parser.parse_args()
    for result in [predict_cost(*args.predict)] if args.predict else map(inspect_cost, (10_000, 100_000)):
        print(json.dumps(result))


if __name__ == "__main__":
    main()
