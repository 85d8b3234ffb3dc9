"""Write a command's file, without destroying anything."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from atc.data.output import Output
from atc.data.readers import read_table
from atc.data.sources import sha256
from atc.errors import AtcError
from atc.plugin.state import write_file
from atc.report.sheet import printable
from atc.run.folder import RunFolder

_NOT_WRITTEN = (".xls", ".ods", ".tsv", ".json", ".jsonl", ".parquet", ".zip", ".gz", ".yaml", ".yml", ".py")


def check_output(path: Path | None, run: RunFolder, *inputs: Path) -> None:
    """Refuse early what could not be written, or would destroy an input, a table of the run or the run itself."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise AtcError(f"Cannot write {path}: name a file in a folder that exists.")
    if path.is_file():
        parents = path.resolve().parents
        if any(other.exists() and (path.samefile(other) or other.resolve() in parents) for other in inputs):
            raise AtcError(f"{path} is also the input. Choose another file, so that nothing is lost.")
        manifest = run.manifest()
        # By name as well, since the table may have been corrected after the run.
        if {path.name, path.resolve().name} & {*_table_names(manifest.recipe)} or sha256(path) in manifest.sources:
            raise AtcError(
                f"{path} looks like a table that the run read. Choose another file, so that nothing is lost."
            )
        if run.path.resolve() in parents and (
            parents[0] != run.path.resolve() or path.suffix not in (".csv", ".xlsx", ".html")
        ):
            raise AtcError(f"{path} is part of the run. Choose another file.")
    if path.suffix.lower() in _NOT_WRITTEN:
        raise AtcError(f"atc does not write {path.suffix} files. Tables are .csv or .xlsx, and reports HTML.")


def _table_names(recipe: dict[str, Any]) -> Iterator[str]:
    sources = [recipe["data"].get(key) for key in ("train", "test", "test_labels")]
    sources += [(entry or {}).get("predictions") for entry in recipe.get("models", {}).values()]
    return (PurePath(source["path"]).name for source in sources if source)


def has_corrections(path: Path) -> bool:
    """Whether someone has started to fill in an audit's sheet."""
    with suppress(AtcError):
        return path.is_file() and any(cell.strip() for cell in read_table(path, ["row", "corrected"])["corrected"])
    return False


def write_output(content: Output | str, path: Path | None) -> None:
    if path is None:
        text = content if isinstance(content, str) else content.csv()
        sys.stdout.write("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)
        return
    encoded = content.encode() if isinstance(content, str) else content.file(path.suffix)
    if path.exists() and not path.is_file():
        path.write_bytes(encoded)
    else:
        write_file(path.resolve(), encoded)
        print(f"Wrote {path}", file=sys.stderr)
