"""Labels of files with an EXIF rotation. Some tools draw on the upright image, and others on the raw pixels."""

from collections.abc import Sequence

from mmda.data.annotations import Annotations, Box, Point, Record
from mmda.data.images import Header
from mmda.data.images.listing import some_of

ORIENTATIONS = ("upright", "raw")


def turn_labels_upright(images: Sequence[tuple[Record, Header]], annotations: Annotations, given: str | None) -> None:
    """Put all labels in the pixels of their upright images, and set the records' sizes to those images'.

    Unless it is ``given`` which was labelled, a stated size or a label that fits only one of the two decides, and then
    for the whole dataset. With no such evidence, and no rule of the format, that is a problem.
    """
    rotated = [(record, header) for record, header in images if header.orientation != 1 and _corners(record)]
    evidence = {record.path: _labelled_frame(record, header) for record, header in rotated}
    shown = set(evidence.values()) - {None}
    usual = shown.pop() if len(shown) == 1 else annotations.orientation
    frames = {path: given or frame or usual for path, frame in evidence.items()}
    if unknown := [path for path, frame in frames.items() if not frame]:
        annotations.problems.append(
            f"{len(unknown)} labelled image(s) have an EXIF rotation, and nothing shows whether they were labelled "
            f"upright, as photo viewers show them, or on the raw pixels: {some_of(unknown)}. Say which with "
            "--orientation upright or raw (options.orientation in a config)."
            " `inspect --preview DIR --draw-labels` shows the result."
        )
    if against := [path for path, frame in evidence.items() if frame and frame != frames[path]]:
        annotations.notes.append(
            f"took the labels as {given}, as asked, although they do not fit so in {some_of(against)}"
        )
    if raw := sum(frame == "raw" for frame in frames.values()):
        annotations.notes.append(f"turned the labels of {raw} image(s) from the raw pixels to the upright image")
    for record, header in images:
        _place(record, header, is_raw=frames.get(record.path) == "raw")


def _corners(record: Record) -> list[tuple[float, float]]:
    return [(box.x2, box.y2) for box in record.boxes] + [(point.x, point.y) for point in record.points]


def _labelled_frame(record: Record, header: Header) -> str | None:
    sizes = dict(upright=header.size, raw=header.stored_size)
    if record.size:
        fitting = [frame for frame, size in sizes.items() if size == record.size]
    else:
        right, bottom = map(max, zip(*_corners(record), strict=True))
        fitting = [frame for frame, (width, height) in sizes.items() if right <= width + 1 and bottom <= height + 1]
    return fitting[0] if len(fitting) == 1 else None


def _place(record: Record, header: Header, is_raw: bool) -> None:
    width, height = (header.stored_size if is_raw else header.size) if record.in_fractions else (1, 1)

    def placed(x: float, y: float) -> tuple[float, float]:
        return header.upright_point(x * width, y * height) if is_raw else (x * width, y * height)

    def placed_box(box: Box) -> Box:
        (x1, y1), (x2, y2) = placed(box.x1, box.y1), placed(box.x2, box.y2)
        if is_raw and box.x1 <= box.x2 and box.y1 <= box.y2:
            (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
        return Box(box.name, x1, y1, x2, y2, box.ignore, box.score)

    if is_raw or record.in_fractions:
        record.boxes = list(map(placed_box, record.boxes))
        record.points = [Point(point.name, *placed(point.x, point.y), point.score) for point in record.points]
    record.size, record.in_fractions = header.size, False
