"""``python -m mmda predict``."""

import argparse
from pathlib import Path

from mmda.errors import InputError
from mmda.files import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help="a work directory or an exported model")
    parser.add_argument("images", type=Path, metavar="IMAGES", help="an image, or a folder of images")
    parser.add_argument("--out", type=Path, required=True, help="a COCO JSON for detection, or a CSV for counting")
    parser.add_argument("--draw", type=Path, metavar="DIR", help="a folder for copies with the predictions drawn in")
    parser.add_argument("--intervals", action="store_true", help="add each count's 90%% interval, as low and high")
    parser.add_argument("--batch-size", type=int, default=8, help="default: %(default)s")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from mmda.deploy import outputs
    from mmda.deploy.predictor import Predictor, find_images

    folder = args.images if args.images.is_dir() else args.images.parent
    if args.draw and args.images.is_dir() and args.draw.resolve().is_relative_to(folder.resolve()):
        raise InputError("--draw must be outside the folder of images, or the drawings would be taken for images.")
    if args.batch_size < 1 or args.out.is_dir():
        raise InputError("--out must be a file, and --batch-size at least 1.")
    if outputs.holds_labels(args.out):
        raise InputError(f"{args.out} seems to hold labels, not predictions. Choose another --out, or delete it.")
    images = find_images(args.images)
    predictor = Predictor(args.model, device=args.device, batch_size=args.batch_size)
    predictions = {}
    for prediction in tqdm(predictor.stream(images), total=len(images), unit="image", disable=None):
        name = Path(prediction.path).relative_to(folder).as_posix()
        if args.intervals and not prediction.interval:
            raise InputError("--intervals needs a model from `count` with the recommended method.")
        predictions[name] = prediction._replace(count_map=None)
        if args.draw:
            (args.draw / name).parent.mkdir(parents=True, exist_ok=True)
            outputs.drawn(prediction, predictor.classes).save(args.draw / f"{name}.jpg", quality=92)
    classes = predictor.classes
    text = outputs.coco_text(predictions, classes) if classes else outputs.counts_text(predictions, args.intervals)
    write_text(args.out, text)
    print(f"Wrote the predictions for {len(predictions)} image(s) to {args.out}")
