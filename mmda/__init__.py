"""Domain adaptation for MMDetection and MMEngine."""

from mmda import compat

__version__ = "0.1.0"

compat.install()
