"""Reading and writing configs, and binding them late.

mmengine copies values while it parses, and sibling bases may not share a name. So a base refers to another top-level
entry with ``dict(_use_="name.path", ...)``, which is replaced only when a stage starts: by that entry, with the dict's
other keys laid over it. ``dict(_use_="name", _default_=value)`` gives ``value`` if there is no such entry.
"""

import copy
import math
import tempfile
from collections.abc import Mapping, Sequence
from keyword import iskeyword
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmda.errors import InputError
from mmda.files import write_text


def read_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Parse a config file and apply dotted overrides. References stay open."""
    try:
        cfg = Config.fromfile(path)
    except (OSError, SyntaxError, NameError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from None
    try:
        cfg.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError) as error:
        raise InputError(f"An option does not fit the config {path}: {error}") from None
    return cfg


def overlay(base: Any, changes: Any) -> Any:
    """``base`` with ``changes`` on top. Dicts merge, unless one says ``_delete_=True``; all else replaces."""
    if not isinstance(changes, Mapping):
        return copy.deepcopy(changes)
    merged = dict(base) if isinstance(base, Mapping) and not changes.get("_delete_") else {}
    for key, value in changes.items():
        if key != "_delete_":
            merged[key] = overlay(merged.get(key), value)
    return merged


def resolve(value: Any, top: Mapping[str, Any]) -> Any:
    """A copy of ``value`` with every reference into ``top`` replaced."""
    if isinstance(value, list | tuple):
        return type(value)(resolve(item, top) for item in value)
    if not isinstance(value, Mapping):
        return value
    own = {key: resolve(item, top) for key, item in value.items() if key != "_use_"}
    if "_use_" not in value:
        return own
    if "_default_" in own and value["_use_"] not in top:
        return own["_default_"]
    used = resolve(_look_up(value["_use_"], top), top)
    return overlay(used, own) if isinstance(used, Mapping) else used


def _look_up(path: str, top: Mapping[str, Any]) -> Any:
    entry: Any = top
    for key in path.split("."):
        if not isinstance(entry, Mapping) or key not in entry:
            raise InputError(f"The config refers to {path!r} but does not define it.")
        entry = entry[key]
    return entry


def without_keys(value: Any, keys: Sequence[str]) -> Any:
    """A copy of nested lists and dicts that has none of ``keys``, at any depth."""
    if isinstance(value, list | tuple):
        return type(value)(without_keys(item, keys) for item in value)
    if isinstance(value, dict):
        return {key: without_keys(item, keys) for key, item in value.items() if key not in keys}
    return value


def config_text(entries: Mapping[str, Any]) -> str:
    """A config file of plain values."""
    return "".join(f"{name} = {_source(value, 0, len(name) + 3)}\n" for name, value in entries.items())


def parse_config(text: str) -> Config:
    with tempfile.TemporaryDirectory() as folder:
        write_text(Path(folder, "config.py"), text)
        return read_config(Path(folder, "config.py"))


def _source(value: Any, indent: int, taken: int) -> str:
    if isinstance(value, str):
        # mmengine fills in {{ ... }} before it parses a file, even inside strings.
        return repr(value).replace("{", "\\x7b")
    if isinstance(value, Mapping):
        named = all(
            isinstance(key, str) and key.isascii() and key.isidentifier() and not iskeyword(key) for key in value
        )
        labels = [f"{key}=" if named else f"{_source(key, 0, 0)}: " for key in value]
        items = [
            label + _source(item, indent + 4, len(label)) for label, item in zip(labels, value.values(), strict=True)
        ]
        opening, closing = ("dict(", ")") if named else ("{", "}")
    elif isinstance(value, list | tuple):
        items = [_source(item, indent + 4, 0) for item in value]
        opening, closing = ("[", "]") if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
    else:
        return f"float({str(value)!r})" if isinstance(value, float) and not math.isfinite(value) else repr(value)
    line = opening + ", ".join(items) + closing
    if indent + taken + len(line) < 110 and "\n" not in line:
        return line
    return "\n".join([opening, *(f"{' ' * (indent + 4)}{item}," for item in items), " " * indent + closing[-1]])
