"""Faults that the user can mend. The commands print these without a traceback."""


class InputError(Exception):
    """A file, argument or config is wrong; the message names it and the cause."""


class MissingDataError(InputError):
    """A dataset is not where the config says."""


def is_out_of_memory(error: BaseException) -> bool:
    """True if Python, torch or one of CUDA's libraries could not allocate memory. Few of them have a type for that."""
    signs = ("out of memory", "can't allocate memory", "not enough memory", "_ALLOC_FAILED")
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(s in str(error) for s in signs))
