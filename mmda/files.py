"""Paths, and writing files whole or not at all."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

Paths = str | os.PathLike | Sequence[str | os.PathLike]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of ``path`` only if the block ends well."""
    partial = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # Otherwise a machine that loses power may keep the name and not the contents.
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, encoded(text))


def path_list(paths: Paths | None) -> list[str | os.PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())


def absolute_path(root: str | os.PathLike, path: str | os.PathLike) -> Path:
    """``path`` as seen from ``root``, with any ``~`` expanded."""
    return Path(os.path.abspath(Path(root).expanduser() / Path(path).expanduser()))


def encoded(text: str) -> bytes:
    """UTF-8, even for a file name that is not valid in it."""
    return text.encode(errors="backslashreplace")


def file_digest(path: str | os.PathLike) -> str:
    """The SHA-256 of a file's contents."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_digest(path: str | os.PathLike) -> str:
    """A short `file_digest`, which is computed once for each version of the file."""
    status = os.stat(path)
    return _content_digest(os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=2**18)  # Every stage lists the same files.
def _content_digest(path: str, *_version: int) -> str:
    return file_digest(path)[:16]
