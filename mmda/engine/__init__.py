"""Configs, stages, checkpoints and precision. Nothing here knows either task."""
