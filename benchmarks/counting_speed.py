"""Time the adaptation and fine-tuning stages against a plain loop that makes the passes as published.

Both use the paper's network on generated cells. mmda's times are those of whole stages, caches and start-up included.
"""

import argparse
import copy
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from mmengine.config import DictAction
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from mmda.compat import CONFIG_DIR
from mmda.counting import DenseHead
from mmda.data import formats
from mmda.data.synthetic.cells import write_cells
from mmda.engine.config import read_config
from mmda.engine.plan import plan_stages
from mmda.engine.runners import build_runner
from mmda.ops import squared_mmd

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class PlainImages(Dataset):
    def __init__(self, table: Path, side: int, limit: int) -> None:
        self.records, self.side = formats.read(table).records[:limit], side

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> tuple[Tensor, float]:
        image = ImageOps.autocontrast(Image.open(self.records[index].path).resize((self.side, self.side)))
        pixels = np.rot90(np.asarray(image), np.random.randint(4)) / 127.5 - 1
        return torch.from_numpy(pixels).permute(2, 0, 1).float().contiguous(), self.records[index].objects


def plain_networks() -> tuple[torch.nn.Module, DenseHead]:
    encoder = torchvision.models.resnet50()
    encoder.fc = torch.nn.Identity()
    return encoder.to(DEVICE), DenseHead(2048).to(DEVICE)


def plain_adaptation(sources: DataLoader, targets: DataLoader, epochs: int) -> None:
    """Three encoder passes forward and one backward a step, in fp32."""
    encoder, regressor = plain_networks()
    source_encoder, discriminator = copy.deepcopy(encoder).eval(), DenseHead(2048, slope=0.01).to(DEVICE)
    optimizers = [torch.optim.SGD(part.parameters(), 1e-3, weight_decay=0.1) for part in (discriminator, encoder)]
    for _ in range(epochs):
        for (source, _), (target, _) in zip(sources, targets, strict=True):
            with torch.no_grad():
                features = source_encoder(source.to(DEVICE)), encoder(target.to(DEVICE))
            real, fake = (torch.empty(len(source), device=DEVICE).uniform_(*span) for span in ((0.7, 1.2), (0, 0.3)))
            losses = map(F.binary_cross_entropy_with_logits, map(discriminator, features), (real, fake))
            _update(optimizers[0], torch.stack(list(losses)).sum())
            again = encoder(target.to(DEVICE))
            _update(
                optimizers[1],
                F.binary_cross_entropy_with_logits(discriminator(again), real) - 0.01 * regressor(again).std(),
            )
            squared_mmd(*features).item()


def plain_fine_tuning(labelled: DataLoader, epochs: int) -> None:
    """The frozen encoder runs on every image in every epoch."""
    encoder, regressor = plain_networks()
    optimizer = torch.optim.Adam(regressor.parameters(), 1e-3)
    for _ in range(epochs):
        for images, counts in labelled:
            with torch.no_grad():
                features = encoder.eval()(images.to(DEVICE))
            _update(optimizer, F.mse_loss(regressor(features), counts.to(features)))


def _update(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()


def main() -> None:
    on_gpu = DEVICE.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=320 if on_gpu else 160, help="of the images")
    parser.add_argument("--images", type=int, default=640 if on_gpu else 32, help="of each domain")
    parser.add_argument("--epochs", type=int, default=12, help="of adaptation; the stopping rule allows no fewer")
    parser.add_argument("--stages", nargs="+", choices=["adapt", "fine_tune"], default=["adapt", "fine_tune"])
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, default={}, help="changes for mmda")
    args = parser.parse_args()
    workers, results = 4 if on_gpu else 0, {}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for domain in ("S", "T3"):
            write_cells(root, domain, 2 * max(args.images, 50))

        def loader(domain: str, limit: int) -> DataLoader:
            return DataLoader(
                PlainImages(root / domain / "counts_train.csv", args.side, limit), 32, True, num_workers=workers
            )

        options = dict(data_root=folder, work_dir=folder, image_scale=(args.side,) * 2, num_workers=workers)
        options |= {
            "datasets.source.limit": args.images,
            "datasets.target.limit": args.images,
            "epochs.adapt": args.epochs,
        }
        stages = plan_stages(read_config(CONFIG_DIR / "label_gap/r50_cells_s2t3.py", options | args.cfg_options))
        baselines = dict(
            adapt=lambda: plain_adaptation(loader("S", args.images), loader("T3", args.images), args.epochs),
            fine_tune=lambda: plain_fine_tuning(loader("T3", 50), 50),
        )
        for stage in (stage for stage in stages if stage.name in args.stages):
            stage.cfg["default_hooks"]["checkpoint"] = None  # The plain loop saves nothing either.
            start = time.perf_counter()
            baselines[stage.name]()
            middle = time.perf_counter()
            build_runner(stage.cfg, stage.folder, stage.name, quiet=True).train()
            plain, ours = middle - start, time.perf_counter() - middle
            results[stage.name] = dict(plain_s=round(plain, 1), mmda_s=round(ours, 1), speedup=round(plain / ours, 2))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
