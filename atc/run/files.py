"""The files and folders that parameters name, and their copies in a run."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from atc.data.sources import sha256
from atc.plugin.seals import sealed
from atc.plugin.source import digest
from atc.plugin.state import PARTIAL


class NamedFile(NamedTuple):
    path: Path
    kept: bool


def stored_name(path: Path) -> str:
    """What a file or folder is called in a run: by its content, and without a path of this machine."""
    inside = {member.relative_to(path): member for member in sorted(path.rglob("*")) if member.is_file()}
    members = {name: member for name, member in inside.items() if ".git" not in name.parts} or {Path(): path}
    own = Path(os.path.normpath(path.absolute())).name
    # A stored folder is written once, so the same content under another name needs one of its own.
    return f"files/{digest(own, [(name.as_posix(), sha256(member)) for name, member in members.items()])}/{own}"


def keep_file(source: Path, copy: Path) -> None:
    """`copy` is its stored name under a run's folder."""
    if not copy.exists():
        with sealed(copy.parent) as partial:
            if source.is_dir():
                shutil.copytree(source, partial / copy.name, ignore=shutil.ignore_patterns(".git", f"{PARTIAL}*"))
            else:
                shutil.copyfile(source, partial / copy.name)
