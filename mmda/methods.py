"""The methods that `detect` and `count` offer. The first of each list is the default."""

from collections.abc import Sequence

from mmda.errors import InputError

DETECTION_METHODS = (
    "recommended",
    "cctf",
    "aldi",
    "cmt",
    "adaptive_teacher",
    "mean_teacher",
    "fine_tune",
    "source_only",
)
DETECTION_NETWORKS = ("dinov2", "resnet")
ADVERSARIAL_COUNTING_METHODS = ("label_gap", "dann", "adda")
COUNTING_METHODS = ("recommended", "local_sum", *ADVERSARIAL_COUNTING_METHODS, "fine_tune", "source_only")


def check_method(method: str, known: Sequence[str]) -> None:
    if method not in known:
        raise InputError(f"Unknown method {method!r}. Choose from: {', '.join(known)}.")
