"""Open a file, an archive or a folder, and hand it to the reader of its format."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from atc.data.readers import typed
from atc.data.readers.decoding import damage_notice, decode, guess_encoding
from atc.data.readers.delimited import delimited_rows
from atc.data.readers.folders import folder_table, is_clutter
from atc.data.readers.layout import assemble, named_header
from atc.data.readers.lines import fasttext_table, is_fasttext, line_table
from atc.data.sources import sha256
from atc.data.table import MAX_BYTES, Table, normal, refuse_large
from atc.errors import AtcError, suggest

_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = {".json", ".jsonl", ".ndjson"}
_TABLES = {".csv", ".tsv", ".parquet", *_WORKBOOKS, *_JSON}


def read_table(
    path: Path,
    expected: Sequence[str] = (),
    *,
    member: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    bare: str | None = None,
) -> Table:
    """The `expected` column names tell the header from a title above it, and the separator from punctuation.

    With `bare`, a text file that has none of them is that one column, a row a line.
    """
    name, content = _content(path, member)
    if isinstance(content, dict):
        table = folder_table(name, content, encoding)
    else:
        table = _file_table(name, content, expected, sheet, encoding, header, bare)
    return replace(table, checksum=sha256(path) if path.is_file() else "")


def _file_table(
    name: str,
    content: bytes,
    expected: Sequence[str],
    sheet: str | None,
    encoding: str | None,
    header: bool | None,
    bare: str | None,
) -> Table:
    suffix, names = PurePosixPath(name).suffix.lower(), {normal(column) for column in expected}
    if not content.strip():
        raise AtcError(f"{name} is empty.")
    # People rename a workbook to .csv, and programs export plain text as .xls.
    if content.startswith(_WORKBOOK_MARKS) or (suffix in _WORKBOOKS and (suffix != ".xls" or b"<" in content[:8])):
        return assemble(name, typed.workbook_rows(name, content, sheet, names), names, header)
    if suffix in (".parquet", ".pq") or content[:4] == content[-4:] == b"PAR1":
        return typed.parquet_table(name, content)
    decoded = decode(name, content, encoding or guess_encoding(content))
    text = decoded.text
    notices = damage_notice(name, decoded, f"line {text[: max(0, text.find(chr(0xFFFD)))].count(chr(10)) + 1}")
    if suffix in _JSON or (suffix not in _TABLES and re.match(r'\s*(\[\s*)?\{\s*"', text)):
        table = typed.json_table(name, text)
    elif suffix not in (".csv", ".tsv") and is_fasttext(text):
        table = fasttext_table(name, text)
    elif bare and suffix not in _TABLES and not _has_columns(name, text, names):
        table = line_table(name, text, bare)
    else:
        table = assemble(name, delimited_rows(name, text, names, notices), names, header)
    return replace(table, encoding=decoded.encoding, notices=[*notices, *table.notices])


def _has_columns(name: str, text: str, names: set[str]) -> bool:
    start = text[:20_000].replace('"', "")
    return "\t" in start.partition("\n")[0] or named_header(delimited_rows(name, start, names), names)[0][0] > 0


def _content(path: Path, member: str | None) -> tuple[str, bytes | dict[str, bytes]]:
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
        files = {name: file for name, file in files.items() if not is_clutter(name)}
        if not _are_texts(list(files)):
            raise AtcError(f"{path} holds tables, not a folder for each class.\n{suggest('', files, 'Name one')}")
        refuse_large(path.name, sum(file.stat().st_size for file in files.values()))
        return path.resolve().name, {name: file.read_bytes() for name, file in files.items()}
    if not path.exists():
        nearby = sorted(other.name for other in path.parent.glob("*.*"))
        raise AtcError(f"There is no file {path}.\n{suggest(path.name, nearby, 'Files there')}")
    refuse_large(path.name, path.stat().st_size)
    try:
        if path.suffix.lower() == ".zip" or member is not None:
            return _unzipped(path, member)
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as file:
                # Measured first, so that refusing a file that swells takes no memory.
                refuse_large(path.name, file.seek(MAX_BYTES + 1))
                file.seek(0)
                return path.stem, file.read()
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise AtcError(f"{path.name} cannot be unzipped: {error}") from None
    return path.name, path.read_bytes()


def _are_texts(names: list[str]) -> bool:
    return sum(PurePosixPath(name).suffix.lower() in _TABLES for name in names) <= len(names) / 10


def _unzipped(path: Path, member: str | None) -> tuple[str, bytes | dict[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        members = {name: entry for name, entry in _names(archive).items() if not is_clutter(name)}
        found = [name for name in members if member in (None, name, PurePosixPath(name).name)]
        if member is None and len({PurePosixPath(name).parent for name in found}) > 1 and _are_texts(found):
            refuse_large(path.name, sum(entry.file_size for entry in members.values()))
            return path.name, {str(PurePosixPath(name)): archive.read(entry) for name, entry in members.items()}
        found = [name for name in found if PurePosixPath(name).suffix.lower() in _TABLES] or found
        if len(found) != 1:
            choices = suggest(member or "", members, "Members")
            raise AtcError(f"Name one table inside {path.name} with --member, or `member` in a recipe.\n{choices}")
        refuse_large(found[0], members[found[0]].file_size)
        return PurePosixPath(found[0]).name, archive.read(members[found[0]])


def _names(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Names that are not flagged as UTF-8 are in the encoding of the machine that zipped them."""
    entries = archive.infolist()
    raw = {entry: entry.filename.encode("cp437") for entry in entries if not entry.flag_bits & 0x800}
    encoding = guess_encoding(b"\n".join(raw.values())[:100_000]) or "cp437"
    return {raw[entry].decode(encoding, "replace") if entry in raw else entry.filename: entry for entry in entries}
