"""Losses on the target domain. Each is a module that takes a `Step` and returns named values."""
