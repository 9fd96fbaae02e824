"""The Mall dataset: 2000 frames of one camera."""

from pathlib import Path

from mmda.data.annotations import Annotations, Record
from mmda.data.formats.matlab import read_mat


def read(path: Path, first: int = 1, last: int | None = None) -> Annotations:
    """Frames ``first`` to ``last`` of ``frames/seq_NNNNNN.jpg``, with the counts of ``mall_gt.mat``.

    The counts cover the whole frame, so no region is masked.
    """
    counts = read_mat(path / "mall_gt.mat", "count")["count"]
    numbered = list(enumerate(counts, start=1))[first - 1 : last]
    records = [Record(str(path / "frames" / f"seq_{number:06}.jpg"), count=float(count)) for number, count in numbered]
    return Annotations(path, records=records)
