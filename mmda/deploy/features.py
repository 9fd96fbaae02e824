"""ImageNet features of image files, for the commands that need no trained model."""

from collections.abc import Callable, Sequence

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor

from mmda.engine.pretrained import load_pretrained

_BATCH = 16


@torch.no_grad()
def imagenet_features(paths: Sequence[str], read: Callable[[str], np.ndarray], pretrained: str) -> Tensor:
    """``(N, 512)``, from a ResNet-18 with the weights ``pretrained``."""
    network = timm.create_model("resnet18", num_classes=0).eval()
    load_pretrained(network, pretrained)
    batches = (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))
    return torch.cat([network(_normalised(batch, read)) for batch in batches])


def _normalised(paths: Sequence[str], read: Callable[[str], np.ndarray]) -> Tensor:
    pixels = np.stack([np.asarray(Image.fromarray(read(path)).resize((224, 224))) for path in paths]) / 255
    normalised = (pixels - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    return torch.from_numpy(normalised).permute(0, 3, 1, 2).float()
