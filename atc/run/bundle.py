"""A bundle's index: its format, and the checksum of every file that predicting reads."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

import atc
from atc.data.sources import sha256
from atc.errors import AtcError
from atc.run.manifest import Manifest

FORMAT = 1
INDEX, MANIFEST, CARD = "bundle.json", "model.json", "README.md"


class Index(BaseModel):
    format: int = FORMAT
    atc: str
    sha256: dict[str, str]


def is_bundle(folder: Path) -> bool:
    return (folder / INDEX).is_file() or ((folder / MANIFEST).is_file() and (folder / "fits").is_dir())


def files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def seal(folder: Path, manifest: Manifest) -> None:
    """Make a bundle of a folder. Its card is left out of the index, so that people may add to it."""
    # On one line, these survive tools that convert line ends.
    (folder / MANIFEST).write_text(manifest.model_dump_json(), "utf-8")
    checksums = {name: sha256(folder / name) for name in files(folder) if name not in (INDEX, CARD)}
    (folder / INDEX).write_text(Index(atc=atc.__version__, sha256=checksums).model_dump_json(indent=1), "utf-8")


def _damaged(folder: Path, cause: str) -> AtcError:
    return AtcError(f"The bundle {folder} is damaged: {cause}. Copy it again, or export it again from its run.")


def read_index(folder: Path) -> Index:
    try:
        content = json.loads((folder / INDEX).read_bytes())
        # A later format may differ in everything but this.
        if (version := content["format"]) > FORMAT:
            raise AtcError(f"The bundle {folder} has format {version}, but this atc reads up to {FORMAT}. Upgrade atc.")
        index = Index.model_validate(content)
    except FileNotFoundError:
        raise _damaged(folder, f"{INDEX} is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _damaged(folder, f"{INDEX} cannot be read") from None
    if MANIFEST not in index.sha256 or any(Path(name).anchor or ".." in Path(name).parts for name in index.sha256):
        raise _damaged(folder, f"{INDEX} does not list the bundle's own files")
    return index


def _verify_file(folder: Path, index: Index, name: str) -> None:
    if not (folder / name).is_file():
        raise _damaged(folder, f"{name} is missing")
    if sha256(folder / name) != index.sha256[name]:
        raise _damaged(folder, f"{name} does not have its checksum")


def verify(folder: Path) -> None:
    index = read_index(folder)
    for name in index.sha256:
        _verify_file(folder, index, name)


def read_manifest(folder: Path) -> Manifest:
    index = read_index(folder)
    _verify_file(folder, index, MANIFEST)
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except ValidationError:
        raise AtcError(f"atc {index.atc} wrote {folder}, and this atc cannot read its model. Upgrade atc.") from None
