"""Write a command's file, without destroying anything."""

import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from atc.data.output import Output
from atc.data.sources import sha256
from atc.errors import AtcError
from atc.plugin.state import replacing
from atc.report.sheet import printable_lines
from atc.run.folder import MARKER, RunFolder

_NOT_WRITTEN = (".xls", ".ods", ".tsv", ".json", ".jsonl", ".parquet", ".zip", ".gz", ".yaml", ".yml", ".py")
STDOUT = Path("-")
AUDIT, REPORT = "audit.csv", "report.html"
_RESERVED = {AUDIT, REPORT, "submission.csv"}


def check_output(path: Path | None, run: RunFolder, *inputs: Path, own: str | None = None) -> None:
    """Refuse early what could not be written, or would destroy an input, a run, its tables or someone's corrections.

    `own` is the name that this command's file has in a run folder.
    """
    if path is None or path == STDOUT:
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
    if _belongs_to_a_run(path.resolve(), run, own):
        raise AtcError(f"{path} is part of the run. Choose another file.")
    # The audit checks this itself, so that it can still show its findings.
    if path.is_file() and own != AUDIT:
        from atc.report.corrections import may_hold_corrections

        if may_hold_corrections(path):
            raise corrections_error(path)
    if path.suffix.lower() in _NOT_WRITTEN:
        raise AtcError(f"atc does not write {path.suffix} files. Tables are .csv or .xlsx, and reports HTML.")


def _belongs_to_a_run(path: Path, run: RunFolder, own: str | None) -> bool:
    """Whether a run has this name or may take it later. Only tables and pages may lie beside its files."""
    runs = (p for p in path.parents if p == run.path.resolve() or (p / MARKER).exists() or RunFolder(p).is_bundle)
    folder = next(runs, None)
    return folder is not None and (
        folder != path.parent
        or path.suffix.lower() not in (".csv", ".xlsx", ".html")
        or path.name.lower() in _RESERVED - {own}
    )


def _table_names(recipe: dict[str, Any]) -> Iterator[str]:
    sources = [recipe.get("data", {}).get(key) for key in ("train", "test", "test_labels")]
    sources += [(entry or {}).get("predictions") for entry in recipe.get("models", {}).values()]
    return (PurePath(source["path"]).name for source in sources if source)


def corrections_error(path: Path) -> AtcError:
    return AtcError(f"{path} holds corrections or cannot be read, so it stays as it is. Name another file with -o.")


def write_output(content: Output | str, path: Path | None) -> None:
    if path is None or path == STDOUT:
        for text in [content] if isinstance(content, str) else content.csv_chunks():
            sys.stdout.write(printable_lines(text) if sys.stdout.isatty() else text)
            sys.stdout.flush()
    elif path.exists() and not path.is_file():
        _write(content, path, "wb", path.suffix)
    else:
        with replacing(path.resolve()) as partial:
            _write(content, partial, "w+b", path.suffix)
        print(f"Wrote {path}", file=sys.stderr)


def _write(content: Output | str, path: Path, mode: str, suffix: str) -> None:
    with path.open(mode) as file:
        if isinstance(content, str):
            file.write(content.encode())
        else:
            content.write(file, suffix)
