"""Which releases of the stack are installed."""

from contextlib import suppress
from importlib import metadata

from mmda.errors import InputError

# Each row writes into one folder.
_RELEASES = (
    ("onedl-mmengine", "mmengine", "mmengine-lite"),
    ("onedl-mmcv", "mmcv", "mmcv-lite"),
    ("onedl-mmdetection", "mmdet"),
    ("onedl-mmpretrain", "mmpretrain"),
    ("onedl-mim", "openmim"),
)


def installed_stack() -> dict[str, str]:
    """Versions by name. Raises `InputError` if two releases have overwritten each other's files."""
    versions = {}
    for name in (name for row in _RELEASES for name in row):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    present = ([name for name in row if name in versions] for row in _RELEASES)
    if clashes := [names for names in present if len(names) > 1]:
        raise InputError(
            f"{'; '.join(' and '.join(names) for names in clashes)} overwrite each other's files. Run "
            f"`pip uninstall {' '.join(name for names in clashes for name in names)}`, then install mmda again."
        )
    return versions
