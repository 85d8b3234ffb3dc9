"""Open a file, an archive, a folder or standard input, and refuse what would swell beyond reason."""

import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from atc.data.readers.decoding import guess_encoding
from atc.data.readers.folders import Files, is_clutter
from atc.data.table import refuse_large
from atc.errors import AtcError, suggest

STDIN = Path("-")
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
JSON = {".json", ".jsonl", ".ndjson"}
TABLES = {".csv", ".tsv", ".parquet", *WORKBOOKS, *JSON}
WORKBOOK_MARKS, PARQUET_MARK, _GZIP_MARK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1", b"\x1f\x8b"
_UTF8_FLAG = 0x800
# Text packs some 3 to 20 times, and deflate at most 1,032 times.
_FREE_BYTES, _MOST_EXPANSION = 128 << 20, 200


class Source(NamedTuple):
    """`size` is in bytes once unpacked, and None for a pipe, which can be read only once."""

    name: str
    content: io.BufferedReader | Files
    size: int | None
    archive: str = ""


def refuse_swollen(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_FREE_BYTES, _MOST_EXPANSION * packed):
        raise AtcError(
            f"{name} unpacks to over 128 MiB and over {_MOST_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it yourself, or save the table as CSV."
        )


@contextmanager
def unpacking(archive: str) -> Iterator[None]:
    """Damage shows only when the damaged part of an archive is read. RuntimeError is for a password."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError) as error:
        if not archive:
            raise
        raise AtcError(f"{archive} cannot be unzipped: {str(error) or 'it ends too early'}") from None


@contextmanager
def opened(path: Path, member: str | None = None, *, whole: bool = False, twice: bool = False) -> Iterator[Source]:
    """A table to read `whole` has a limit on its size. With `twice`, a pipe is copied to a temporary file."""
    with ExitStack() as stack:
        source = _folder(path) if path != STDIN and path.is_dir() else _file(path, stack, twice)
        refuse_large(source.name, (source.size or 0) * whole)
        if isinstance(file := source.content, io.BufferedReader):
            zipped = path.suffix.lower() == ".zip" or member is not None
            if zipped or path.suffix.lower() == ".gz" or file.peek().startswith(_GZIP_MARK):
                with unpacking(source.name):
                    if zipped:
                        source = _unzipped(source, stack.enter_context(zipfile.ZipFile(file)), member)
                    else:
                        source = _gunzipped(source.name, file, whole)
                    refuse_large(source.name, (source.size or 0) * whole)
                    if isinstance(file := source.content, io.BufferedReader) and _is_binary(file):
                        source = source._replace(content=_copy(file, stack))
        yield source


def _is_binary(file: io.BufferedReader) -> bool:
    """These formats are not read from start to end."""
    return file.peek().startswith((*WORKBOOK_MARKS, PARQUET_MARK, _GZIP_MARK))


def _buffered(file: IO[bytes] | gzip.GzipFile) -> io.BufferedReader:
    return io.BufferedReader(cast(io.RawIOBase, file))


def _copy(file: IO[bytes], stack: ExitStack) -> io.BufferedReader:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return _buffered(copy)


def _file(path: Path, stack: ExitStack, twice: bool) -> Source:
    if path == STDIN:
        name, file = "standard input", _buffered(sys.stdin.buffer if sys.stdin else io.BytesIO())
    elif path.exists():
        name, file = path.name, stack.enter_context(path.open("rb"))
    else:
        nearby = sorted(other.name for other in path.parent.glob("*.*"))
        raise AtcError(f"There is no file {path}.\n{suggest(path.name, nearby, 'Files there')}")
    if path == STDIN or not path.is_file():
        if not (twice or _is_binary(file)):
            return Source(name, file, None)
        file = _copy(file, stack)
    return Source(name, file, os.fstat(file.fileno()).st_size)


def _binary(file: Path) -> IO[bytes]:
    return file.open("rb")


def _folder(path: Path) -> Source:
    files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
    files = {name: file for name, file in files.items() if not is_clutter(name)}
    if not _are_texts(list(files)):
        raise AtcError(f"{path} holds tables, not a folder for each class.\n{suggest('', files, 'Name one')}")
    openers: Files = {name: partial(_binary, file) for name, file in files.items()}
    return Source(path.resolve().name, openers, sum(file.stat().st_size for file in files.values()))


def _gunzipped(name: str, file: IO[bytes], whole: bool) -> Source:
    """Measured first, so that refusing a file that swells takes no memory."""
    unpacked, size = gzip.GzipFile(fileobj=file, mode="rb"), 0
    while size < (size := unpacked.seek(size + _FREE_BYTES // 8)):
        refuse_swollen(name, file.tell(), size)
        refuse_large(name, size * whole)
    unpacked.seek(0)
    return Source(name[:-3] if name.lower().endswith(".gz") else name, _buffered(unpacked), size, name)


def _are_texts(names: list[str]) -> bool:
    return sum(PurePosixPath(name).suffix.lower() in TABLES for name in names) <= len(names) / 10


def _unzipped(packed: Source, archive: zipfile.ZipFile, member: str | None) -> Source:
    """zipfile unpacks no more of a member than the size that the archive gives for it."""
    members = {name: entry for name, entry in _names(archive).items() if not is_clutter(name)}
    found = [name for name in members if member in (None, name, PurePosixPath(name).name)]
    if member is None and len({PurePosixPath(name).parent for name in found}) > 1 and _are_texts(found):
        refuse_swollen(packed.name, packed.size or 0, size := sum(entry.file_size for entry in members.values()))
        openers: Files = {str(PurePosixPath(name)): partial(archive.open, entry) for name, entry in members.items()}
        return Source(packed.name, openers, size, packed.name)
    found = [name for name in found if PurePosixPath(name).suffix.lower() in TABLES] or found
    if len(found) != 1:
        choices = suggest(member or "", members, "Members")
        raise AtcError(f"Name one table inside {packed.name} with --member, or `member` in a recipe.\n{choices}")
    entry = members[found[0]]
    refuse_swollen(packed.name, entry.compress_size, entry.file_size)
    return Source(PurePosixPath(found[0]).name, _buffered(archive.open(entry)), entry.file_size, packed.name)


def _names(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Some Windows programs part folders with a backslash."""
    entries = archive.infolist()
    raw = {entry: entry.filename.encode("cp437") for entry in entries if _has_legacy_name(entry)}
    encoding = guess_encoding(b"\n".join(raw.values())[:100_000]) or "cp437"
    names = (raw[entry].decode(encoding, "replace") if entry in raw else entry.filename for entry in entries)
    return {name.replace("\\", "/"): entry for name, entry in zip(names, entries, strict=True)}


def _has_legacy_name(entry: zipfile.ZipInfo) -> bool:
    """One in the encoding of the machine that zipped it. From Python 3.12, an extra field may have replaced it."""
    return not entry.flag_bits & _UTF8_FLAG and entry.filename == entry.orig_filename
