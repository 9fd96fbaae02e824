"""Recognising the stages of a work directory of format version 1, whose fingerprints were made another way."""

import hashlib
import json
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from mmda.engine.config import without_keys
from mmda.engine.fingerprint import named_parts

_WITHOUT_EFFECT = ("num_workers", "persistent_workers", "pin_memory", "cache_dir", "exclude")


def version_1_fingerprint(stage: dict[str, Any], keys: Sequence[str], build: Callable, previous: str = "") -> str:
    """A digest of the config's entries ``keys``, paths included, and of the pickled labels."""
    digest = hashlib.sha256(previous.encode())
    settings = [without_keys(stage.get(key), _WITHOUT_EFFECT) for key in keys]
    digest.update(json.dumps(settings, sort_keys=True, default=repr).encode())
    loaders = [stage[key] for key in keys if key.endswith("_dataloader") and stage.get(key)]
    hooks = stage.get("custom_hooks") or []
    loaders += [entry for hook in hooks for entry in hook.values() if isinstance(entry, dict) and "dataset" in entry]
    for loader in loaders:
        for _, part in named_parts("", build(loader["dataset"])):
            digest.update(getattr(part, "data_bytes", b""))
            for record in getattr(part, "data_list", ()):
                digest.update(pickle.dumps(record, protocol=4))
    return digest.hexdigest()
