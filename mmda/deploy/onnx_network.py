"""Running an export with onnxruntime. Nothing here imports torch."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmda.data.images.pictures import zoomed_size
from mmda.data.tiles import fitting_zoom
from mmda.deploy.description import Description
from mmda.deploy.found import moved

ONNX = "model.onnx"
DESCRIPTION = "mmda"
"""The key of the graph's metadata that holds its `Description`. Only a graph that `OnnxNetwork` can run has it."""


class OnnxNetwork:
    """A `Detector`, or a counter."""

    counts_tiles = True

    def __init__(self, session: Any, stored: dict[str, Any], path: Path) -> None:
        self.session, self.resize, self.most_boxes = session, stored.pop("resize"), stored.pop("most_boxes")
        self.description = Description(**stored, files=list(path.parent.iterdir()))

    @classmethod
    def of_export(cls, folder: Path, device: str | None) -> "OnnxNetwork | None":
        """``None`` unless ``folder`` has such a graph, and the CPU is asked for or is all that there is."""
        path = folder / ONNX
        if not path.is_file() or (device != "cpu" and (device or shutil.which("nvidia-smi"))):
            return None
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        try:
            session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception:  # Its errors share no base. The weights beside the graph still serve.
            return None
        stored = session.get_modelmeta().custom_metadata_map.get(DESCRIPTION)
        return cls(session, json.loads(stored), path) if stored else None

    def fitted(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        import cv2

        found = []
        for image in images:
            size = image.shape[1], image.shape[0]
            new = (
                zoomed_size(size, fitting_zoom(size, self.resize))
                if self.resize["keep_ratio"]
                else self.resize["scale"]
            )
            found.append(moved(self.unscaled([cv2.resize(image, tuple(new))])[0], np.divide(size, new)))
        return found

    def unscaled(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [np.column_stack(self._run(image)).astype(float) for image in images]

    def tile_outputs(self, images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = zip(*map(self._run, images), strict=True)
        return {
            name.name: np.concatenate(parts) for name, parts in zip(self.session.get_outputs(), outputs, strict=True)
        }

    def _run(self, image: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, dict(image=np.ascontiguousarray(image)))
