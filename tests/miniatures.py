"""Tiny datasets in the true layouts of the benchmarks."""

from pathlib import Path

import numpy as np
from PIL import Image

REPO = Path(__file__).parent.parent
CONFIGS = REPO / "configs"


def save_image(path, width=96, height=64, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((width, height), Image.BICUBIC).save(path)
    return path


def cityscapes(root):
    for split, city in (("train", "aachen"), ("val", "lindau")):
        for index in range(3):
            stem = f"{split}/{city}/{city}_{index:06}_000019"
            save_image(root / f"leftImg8bit/{stem}_leftImg8bit.png", 128, 64, index)
            for beta in ("0.005", "0.01", "0.02"):
                save_image(root / f"leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_{beta}.png", 128, 64, index + 9)
            ids = np.full((64, 128), 7, np.uint16)
            ids[10:40, 20:70] = 26000  # a car
            ids[5:50, 80:95] = 24001  # a person
            ids[50:60, 0:30] = 24  # a group of people
            ids[0:8, 100:120] = 29000  # a caravan, which is not scored
            mask = root / f"gtFine/{stem}_gtFine_instanceIds.png"
            mask.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(ids).save(mask)
    return root
