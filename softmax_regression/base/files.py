"""Files that appear whole or not at all, in a folder that belongs to one run."""

import errno
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import UserError

_CLAIM, _PARTIAL = ".running", ".[0-9a-f]*.partial*"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def exists_already(path: Path) -> UserError:
    return UserError(f"{path} exists. Choose another name, or add --overwrite.")


@contextmanager
def whole(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """A temporary name to write to. It takes the real name only if the writing succeeds.

    A file that it replaces passes on its permissions, and a link to that file stays a link.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise UserError(f"{path} is not an ordinary file. Choose another name.")
    partial = target.with_name(f".{os.urandom(6).hex()}.partial{path.suffix}")
    try:
        partial.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield partial
        if not overwrite:
            try:
                target.touch(exist_ok=False)  # of two writers, one fails here
            except FileExistsError:
                raise exists_already(path) from None
        elif target.exists():
            if (group := target.stat().st_gid) != partial.stat().st_gid:
                with suppress(PermissionError):
                    shutil.chown(partial, group=group)
            shutil.copymode(target, partial)
        os.replace(partial, target)
    except OSError as error:
        if error.errno in _NO_ROOM or error.filename == str(partial):
            raise UserError(f"cannot write {path}: {error.strerror}.") from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_file(path: Path, content: str | bytes, overwrite: bool = True) -> None:
    with whole(path, overwrite) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def run_folder(out: Path | None, name: str) -> Iterator[Path]:
    """Claim `out`, or the next free outputs/<name>-NNN. A folder left empty is removed again."""
    existed = out is not None and out.exists()
    with ExitStack() as stack:
        try:
            folder = out or _next_folder(Path("outputs"), name)
            folder.mkdir(parents=True, exist_ok=True)
            if not existed:
                stack.callback(_remove_if_empty, folder)
            stack.enter_context(_claimed(folder))
        except FileExistsError:
            raise UserError(
                f"{out or 'outputs'} is not a new or empty folder. Choose another with --out."
            ) from None
        except OSError as error:
            raise UserError(
                f"cannot write to {out or 'outputs'}: {error.strerror}. Choose another folder with "
                "--out."
            ) from None
        yield folder


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """The system frees a killed run's lock, so what that run left behind is in nobody's way."""
    from filelock import FileLock, Timeout  # here, since predicting need not wait for it

    _require_empty(folder)
    lock = FileLock(folder / _CLAIM, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"{folder} is not a new or empty folder: another run is using it. Choose another with "
            "--out."
        ) from None
    try:
        _require_empty(folder)  # another run may have finished meanwhile
        for leftover in folder.glob(_PARTIAL):
            leftover.unlink()
        yield
    finally:
        lock.release()
        (folder / _CLAIM).unlink(missing_ok=True)


def _require_empty(folder: Path) -> None:
    if not all(entry.name == _CLAIM or entry.match(_PARTIAL) for entry in folder.iterdir()):
        raise FileExistsError


def _remove_if_empty(folder: Path) -> None:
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
