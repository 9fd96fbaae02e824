"""Time the commands: ``inspect`` as a dataset grows tenfold, and ``predict`` against ``DetInferencer``."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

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


def predict_cost(export: Path, images: Path) -> dict[str, float]:
    from mmdet.apis import DetInferencer

    def seconds(run: Callable[[str], object]) -> float:
        run(str(next(images.iterdir())))
        in_network.clear()
        start = time.perf_counter()
        run(str(images))
        return time.perf_counter() - start

    def timed_predict(*args: object, **kwargs: object) -> object:
        start = time.perf_counter()
        samples = predict(*args, **kwargs)
        in_network.append(time.perf_counter() - start)
        return samples

    in_network: list[float] = []
    predictor = mmda.Predictor(export)
    predict, predictor.network.predict = predictor.network.predict, timed_predict
    stock = seconds(DetInferencer(str(export / "config.py"), str(export / "model.safetensors"), show_progress=False))
    ours, count = seconds(predictor), len(os.listdir(images))
    times = dict(inferencer_ms=1000 * stock / count, predict_ms=1000 * ours / count)
    return {
        key: round(value, 2)
        for key, value in dict(times, speedup=stock / ours, forward_share=sum(in_network) / ours).items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predict", nargs=2, type=Path, metavar=("EXPORT", "IMAGES"), help="time predict, not inspect")
    args = parser.parse_args()
    for result in [predict_cost(*args.predict)] if args.predict else map(inspect_cost, (10_000, 100_000)):
        print(json.dumps(result))


if __name__ == "__main__":
    main()
