"""Put the tools and configs where each mim looks for them."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MimLayoutHook(BuildHookInterface):
    """openmim reads ``mmda/.mim``. onedl-mim reads the first folder of the wheel's sorted file list, so ``_mmda``.

    An editable install gets no copies: onedl-mim then searches the checkout by file name, and two hits are an error.
    """

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        for folder in ("configs", "tools"):
            # A source can be named only once, so the second copy spells the same folder differently.
            build_data["force_include"][folder] = f"mmda/.mim/{folder}"
            build_data["force_include"][f"mmda/../{folder}"] = f"_mmda/{folder}"
