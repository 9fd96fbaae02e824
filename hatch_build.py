"""Put the tools and configs where each mim looks for them."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MimLayoutHook(BuildHookInterface):
    """mmda reads ``mmda/.mim``. onedl-mim reads the first folder of the wheel's sorted file list, so ``_mmda``.

    An editable install gets no copies: onedl-mim then searches the checkout by file name, and two hits are an error.
    """

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        # hatchling includes a source only once, so the second place gets a copy.
        self.copies = tempfile.TemporaryDirectory()
        for folder in ("configs", "tools"):
            copy = shutil.copytree(Path(self.root, folder), Path(self.copies.name, folder))
            build_data["force_include"] |= {folder: f"mmda/.mim/{folder}", str(copy): f"_mmda/{folder}"}
