"""UCSD pedestrians: clips of 200 frames, counted inside a region of interest."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmda.data.annotations import Annotations, Record
from mmda.data.formats.matlab import read_mat
from mmda.data.images import list_files
from mmda.errors import InputError, MissingDataError


def read(path: Path, scene: str = "vidf", clips: Sequence[int] = range(20)) -> Annotations:
    """The frames of ``SCENE1_33_CLIP`` and their count and ROI files, wherever under ``path`` the archives put them.

    Splits are whole clips, because neighbouring frames are nearly the same.
    """
    mats = [Path(file) for file in list_files(path, (".mat",), f"{scene}1_33_*")]
    rois = [str(file) for file in mats if file.match(f"{scene}1_33_roi*")]
    if not rois:
        raise MissingDataError(f"{path} has no {scene}1_33_roi*.mat.")
    frames = [Path(file) for file in list_files(path, pattern=f"{scene}1_33_???_f[0-9][0-9][0-9].*")]
    annotations = Annotations(path)
    for clip in (f"{scene}1_33_{number:03}" for number in clips):
        count_files = [file for file in mats if file.match(f"{clip}_count_*roi*.mat")]
        clip_frames = [frame for frame in frames if frame.name.startswith(clip)]
        if not count_files or not clip_frames:
            raise MissingDataError(f"{path} lacks the {'frames' if count_files else 'count file'} of {clip}.")
        counts = _totals(count_files[0])
        for frame in clip_frames:
            if 1 <= (number := int(frame.stem[-3:])) <= len(counts):
                annotations.records.append(Record(str(frame), count=float(counts[number - 1]), roi=rois[0]))
            else:
                annotations.problems.append(f"{frame}: {count_files[0].name} has no count for this frame")
    return annotations


def _totals(file: Path) -> np.ndarray:
    content = read_mat(file, "cgt", "count")
    if "cgt" not in content:
        return np.stack(content["count"]).sum(0)  # One row for each direction of walking.
    rows = dict(zip(content["cgt"]["dir"], content["cgt"]["count"], strict=True))
    if "t" not in rows:
        raise InputError(f"{file}: no total 't' among the directions {list(rows)}")
    return rows["t"]
