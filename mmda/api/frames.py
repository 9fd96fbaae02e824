"""Videos as folders of sampled frames, to adapt to."""

import hashlib
import os
from pathlib import Path

from PIL import Image

from mmda.data.images.video import FrameReader, is_video, size_and_length
from mmda.files import Paths, absolute_path, atomic, content_digest, path_list
from mmda.sampling import evenly

_FOLDER = "frames"
_FRAMES, _FEWEST_OF_A_VIDEO = 300, 10


def with_sampled_frames(images: Paths | None, data_root: str, work_dir: str | Path) -> list[str | os.PathLike]:
    """``images`` with each video replaced by a folder, under ``work_dir``, of frames from its whole length.

    A folder is named after its video's contents, so a resumed run finds the same frames and none is ever replaced.
    """
    paths = path_list(images)
    videos = {path: absolute_path(data_root, path) for path in paths if is_video(absolute_path(data_root, path))}
    most = max(_FRAMES // max(len(videos), 1), _FEWEST_OF_A_VIDEO)
    return [_sampled(videos[path], most, Path(work_dir).absolute()) if path in videos else path for path in paths]


def _sampled(video: Path, most: int, work_dir: Path) -> Path:
    folder = work_dir / _FOLDER / hashlib.sha256(f"{content_digest(video)} {most}".encode()).hexdigest()[:16]
    (_, length), read = size_and_length(video), FrameReader()
    numbers = evenly(range(length), most)
    for number in numbers:
        if not (path := folder / f"{number:07}.jpg").exists():
            with atomic(path) as partial:
                Image.fromarray(read(str(video), number)).save(partial, "JPEG", quality=95)
    print(f"{video}: adapting to {len(numbers)} of its {length} frames.")
    return folder
