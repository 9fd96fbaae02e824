"""``mmda.Run``."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from mmda.deploy.export import export
from mmda.deploy.prediction import Prediction
from mmda.deploy.predictor import Predictor
from mmda.engine.workdir import REPORT, RESULTS, read_record
from mmda.errors import InputError
from mmda.files import Paths


class Run:
    """A finished run, as `mmda.detect` and `mmda.count` return it. ``mmda.Run(work_dir)`` opens an earlier one.

    It can stand wherever a path to a model can, such as ``mmda.detect(model=run, ...)``.
    """

    def __init__(self, work_dir: str | os.PathLike) -> None:
        self.work_dir = Path(work_dir).absolute()
        self.results: dict[str, Any] = read_record(self.work_dir / RESULTS)
        """The contents of ``results.json``, with each stage's scores, iterations and seconds."""
        if not self.results:
            raise InputError(f"{work_dir} is not a finished run: it has no {RESULTS} of mmda's.")

    @property
    def metrics(self) -> dict[str, float]:
        """The final model's scores on the validation set. Empty if there was none."""
        return self.results["metrics"]

    @property
    def report(self) -> Path:
        return self.work_dir / REPORT

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.work_dir)

    def predict(self, images: Paths) -> list[Prediction]:
        """Predict on an image file, a folder, a glob or a list of them."""
        return self.predictor(images)

    def export(self, out: str | os.PathLike, *, onnx: bool | None = None, overwrite: bool = False) -> list[Path]:
        """Write the model for other programs, and return the files. ONNX is included wherever the model allows it."""
        return export(self.work_dir, Path(out), onnx=onnx, overwrite=overwrite)

    def __fspath__(self) -> str:
        return str(self.work_dir)

    def __repr__(self) -> str:
        return f"Run({str(self.work_dir)!r})"
