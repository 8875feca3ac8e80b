"""Files that appear whole or not at all, in a folder that belongs to one run."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import UserError


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A temporary name to write to. It takes the real name only if the writing succeeds."""
    partial = path.with_name(f".{os.getpid()}.partial{path.suffix}")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with whole(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def run_folder(out: Path | None, name: str) -> Iterator[Path]:
    """Claim `out`, or the next free outputs/<name>-NNN. A folder left empty is removed again."""
    existed = out is not None and out.exists()
    try:
        folder = out or _next_folder(Path("outputs"), name)
        folder.mkdir(parents=True, exist_ok=True)
        claim = folder / ".running"
        if any(folder.iterdir()):
            raise FileExistsError
        claim.touch(exist_ok=False)  # of two runs given the same folder, one fails here
    except FileExistsError:
        raise UserError(
            f"{out or 'outputs'} is not a new or empty folder. Choose another with --out."
        ) from None
    except OSError as error:
        raise UserError(
            f"cannot write to {out or 'outputs'}: {error.strerror}. Choose another folder with "
            "--out."
        ) from None
    try:
        yield folder
    finally:
        claim.unlink(missing_ok=True)
        if not existed:
            with suppress(OSError):
                folder.rmdir()


def _next_folder(parent: Path, name: str) -> Path:
    parent.mkdir(exist_ok=True)
    suffixes = [
        entry.name.removeprefix(f"{name}-")
        for entry in parent.iterdir()
        if entry.name.startswith(f"{name}-")
    ]
    numbers = itertools.count(max((int(s) for s in suffixes if s.isdecimal()), default=0) + 1)
    while True:
        folder = parent / f"{name}-{next(numbers):03d}"
        with suppress(FileExistsError):
            folder.mkdir()  # atomic, so runs started together get different folders
            return folder
