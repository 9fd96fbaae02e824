"""``mmda.count``."""

from typing import Any

import torch

from mmda.api.recipes import TrainingOptions, run_recipe
from mmda.api.run import Run
from mmda.counting.sizing import recipe_for
from mmda.errors import InputError
from mmda.files import Paths
from mmda.methods import ADVERSARIAL_COUNTING_METHODS, COUNTING_METHODS, check_method


def count(
    source: Paths,
    *,
    labels: Paths | None = None,
    target: Paths | None = None,
    val: Paths | None = None,
    method: str = "recommended",
    **options: Any,
) -> Run:
    """Train a counter on ``source`` and adapt it to a new domain with a handful of counts.

    Args:
        source: The labelled domain: counts, points or boxes, in any format. Each dataset may be a list of paths.
        labels: 10 to 50 labelled images of the new domain.
        target: Unlabelled images of the new domain, for the adversarial methods.
        val: Other labelled images of the new domain, only to report scores.
        method: One of `COUNTING_METHODS`.
        options: ``work_dir``, and any other field of `TrainingOptions`.
    """
    check_method(method, COUNTING_METHODS)
    if not labels and method != "source_only":
        raise InputError(f"The method {method} needs --labels.")
    if not target and method in ADVERSARIAL_COUNTING_METHODS:
        raise InputError(f"The method {method} needs --target.")
    request = TrainingOptions(**options)
    datasets = request.datasets(source, target, labels, val, new=labels or target)
    read = request.read(datasets)
    for role in (role for role in ("source", "labels") if role in read):
        if len({record.objects for record in read[role].records}) < 2:
            raise InputError(f"{read[role].origin} needs at least two different counts, to show what the range is.")
        if len(read[role].classes) > 1:
            print(f"The counts of {read[role].origin} add up the classes {', '.join(read[role].classes)}.")
    if target and method not in ADVERSARIAL_COUNTING_METHODS:
        print(f"The method {method} does not learn from the unlabelled images of --target.")
    labelled = read["labels"].records if "labels" in read else []
    regressor, schedule, settings = recipe_for(read["source"].records, labelled, on_gpu=torch.cuda.is_available())
    base = f"count_{method}" if method in ("recommended", "source_only") else method
    return run_recipe([regressor, f"methods/{base}", schedule], dict(datasets=datasets, k=None, **settings), request)
