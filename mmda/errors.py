"""Faults that the user can mend. The commands print these without a traceback."""


class InputError(Exception):
    """A file, argument or config is wrong; the message names it and the cause."""


class MissingDataError(InputError):
    """A dataset is not where the config says."""
