"""Compressed files, which are unpacked to a temporary folder within the stated limits."""

import bz2
import gzip
import lzma
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from ..base import limits
from ..base.errors import UserError
from ..base.wording import quoted

OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
PACKED = (*OPENERS, ".zip")
ABOUT = (".md", ".names", ".pdf")  # files in a zip that describe its table
BLOCK_BYTES = 2**22
JUDGED_FROM = 2**26  # bytes; from here on, the whole size is foreseen from the part that was read

_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError)


def _too_large(path: Path) -> UserError:
    return UserError(
        f"{path.name} unpacks to more than the limit of {limits.UNPACKED_BYTES / 1e9:g} GB or "
        f"{limits.UNPACKED_CELLS:,} cells. If it does fit in memory, save it uncompressed."
    )


def refuse_large_archive(path: Path) -> None:
    """For workbooks and .npz files, which are zip files inside."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            growth = sum(member.file_size - member.compress_size for member in archive.infolist())
        if growth > limits.UNPACKED_BYTES:
            raise _too_large(path)


def _only_table(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    def is_table(path: PurePosixPath) -> bool:
        is_about = path.stem.lower() in ("readme", "license", "licence") or path.suffix in ABOUT
        return not (is_about or any(part.startswith((".", "__MACOSX")) for part in path.parts))

    files = [own for own in archive.infolist() if not own.is_dir()]
    tables = [own for own in files if is_table(PurePosixPath(own.filename))]
    if len(tables) != 1:
        held = quoted(own.filename for own in files) or "nothing"
        raise UserError(f"{name} must hold one table, but holds {held}. Unpack it, and name one.")
    return tables[0]


class Unpacked:
    """`path` lasts as long as this object does."""

    def __init__(self, packed: Path) -> None:
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            with packed.open("rb") as raw:
                if (suffix := packed.suffix.lower()) == ".zip":
                    refuse_large_archive(packed)
                    archive = zipfile.ZipFile(raw)
                    member = _only_table(archive, packed.name)
                    name, stream = PurePosixPath(member.filename).name, archive.open(member)
                else:
                    name, stream = packed.stem, OPENERS[suffix](raw)
                self.path = folder / Path(name).name
                with stream, self.path.open("wb") as copy:
                    _copy(packed, raw, stream, copy)
        except (*_DAMAGE, zipfile.BadZipFile) as error:
            raise UserError(f"{packed.name} could not be unpacked: {error}") from None


def _copy(packed: Path, raw: IO[bytes], stream: IO[bytes], copy: IO[bytes]) -> None:
    size, written, cells = packed.stat().st_size, 0, 0
    while block := stream.read(BLOCK_BYTES):
        written += len(block)
        codes = np.frombuffer(block, np.uint8)
        cells += sum(int(np.count_nonzero(codes == mark)) for mark in b",;\t|\n")
        # Half of what is foreseen, since the rest may pack less well.
        ahead = max(1, size / raw.tell() / 2) if written > JUDGED_FROM else 1
        if written * ahead > limits.UNPACKED_BYTES or cells * ahead > limits.UNPACKED_CELLS:
            raise _too_large(packed)
        copy.write(block)
