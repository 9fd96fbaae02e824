"""glibc's allocator, under torch's CPU kernels."""

import ctypes
import platform


def release_freed_memory() -> None:
    """Give the heap's free pages back to the system.

    oneDNN keeps a small object for each layer and input shape. These split the freed feature maps into gaps that the
    next shape cannot use, so images of many sizes would otherwise hold gigabytes.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
