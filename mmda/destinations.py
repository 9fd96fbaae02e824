"""Where a command may write: it replaces only files that it wrote itself and that have not changed since."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmda.errors import InputError
from mmda.files import atomic, encoded, file_digest

LEDGER = ".mmda-written"
"""In each folder that mmda writes to: one JSON line of command, file name and SHA-256 for each file that it wrote."""


class Destinations:
    """The files of one ``command``.

    Args:
        command: Another command's output is as foreign as a user's file.
        overwrite: Replace foreign files too.
        inputs: Files that are never replaced, even so.
        advice: How to go on after a refusal.
    """

    def __init__(
        self,
        command: str,
        overwrite: bool = False,
        inputs: Iterable[str | Path] = (),
        advice: str = "Choose another --out",
    ) -> None:
        self.command, self.overwrite, self.advice = command, overwrite, advice
        self.inputs = {os.path.realpath(path) for path in inputs}
        self._ledgers: dict[Path, set[str]] = {}

    def check(self, *paths: Path) -> None:
        """Raise `InputError` unless each path can be written and nothing would be lost. This writes nothing."""
        for path in paths:
            folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
            if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
                raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write to.")
            if not os.path.lexists(path):
                continue
            if os.path.realpath(path) in self.inputs:
                raise InputError(f"{path} is an input of this command. {self.advice}.")
            if not path.is_file():
                raise InputError(f"{path} exists and is not a file. {self.advice}.")
            if not self.overwrite and not self.is_own(path):
                raise InputError(
                    f"{path} already exists, and is not the unchanged output of `{self.command}`. {self.advice}, "
                    "or add --overwrite."
                )

    def is_own(self, path: Path) -> bool:
        return path.is_file() and not path.is_symlink() and self._entry(path, path) in self._ledger(path.parent)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yields a temporary file, which takes the place of ``path`` if the block ends well and that is still safe."""
        with atomic(path) as partial:
            yield partial
            if not (path.is_file() and file_digest(path) == file_digest(partial)):
                self.check(path)
            self.claim(path, partial)  # First, so that a kill cannot leave a file of ours that is not in the ledger.

    def write(self, path: Path, content: bytes | str) -> None:
        with self.writing(path) as partial:
            partial.write_bytes(encoded(content) if isinstance(content, str) else content)

    def claim(self, path: Path, content: Path | None = None) -> None:
        """Record that this command wrote ``path``, as it is now or as the file ``content`` is."""
        if (entry := self._entry(path, content or path)) not in self._ledger(path.parent):
            self._ledger(path.parent).add(entry)
            with (path.parent / LEDGER).open("a", encoding="ascii") as ledger:
                ledger.write(f"{entry}\n")

    def remove_own(self, folder: Path) -> None:
        """Delete this command's unchanged files under ``folder``, and the folders that this empties."""
        for parent, _, names in os.walk(folder, topdown=False):
            for path in (Path(parent, name) for name in names):
                if self.is_own(path):
                    path.unlink()
            if os.listdir(parent) == [LEDGER]:
                self._ledgers.pop(Path(parent), None)
                os.remove(Path(parent, LEDGER))
                with suppress(OSError):
                    os.rmdir(parent)

    def _entry(self, path: Path, content: Path) -> str:
        return json.dumps([self.command, path.name, file_digest(content)])

    def _ledger(self, folder: Path) -> set[str]:
        if folder not in self._ledgers:
            file = folder / LEDGER
            self._ledgers[folder] = set(file.read_text("ascii", "replace").splitlines() if file.is_file() else ())
        return self._ledgers[folder]
