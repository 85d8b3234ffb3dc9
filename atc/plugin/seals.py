"""Tell a stored folder that is whole from one that a power cut, a full disk or a broken copy has cut short."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from atc.errors import AtcError
from atc.plugin.state import PARTIAL, building

SEAL = ".sizes.json"
_FULL_BELOW_BYTES = 1 << 16


@contextmanager
def sealed(folder: Path) -> Iterator[Path]:
    """Like `building`, and the folder then lists the size of each of its files."""
    with building(folder) as partial:
        try:
            yield partial
        except Exception as error:
            # Libraries report a full disk in words of their own, and the space is back once the folder is gone.
            if shutil.disk_usage(partial).free < _FULL_BELOW_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder.parent)) from error
            raise
        files = (file for file in partial.rglob("*") if file.is_file())
        sizes = {file.relative_to(partial).as_posix(): file.stat().st_size for file in files}
        (partial / SEAL).write_text(json.dumps(sizes), "utf-8")


def is_damaged(folder: Path) -> bool:
    """A folder without a list of sizes, as older runs have, is taken to be whole."""
    if not (folder / SEAL).exists():
        return False
    try:
        sizes = json.loads((folder / SEAL).read_bytes())
        return any((folder / name).stat().st_size != size for name, size in sizes.items())
    except (FileNotFoundError, ValueError, AttributeError):
        return True


def whole(folder: Path) -> Path:
    if is_damaged(folder):
        raise AtcError(f"{folder} is damaged. The command that made the run repairs it.")
    return folder


def discard(folder: Path) -> None:
    """Delete it so that a kill cannot leave a part of it under its name."""
    shutil.rmtree(folder.rename(folder.with_name(PARTIAL + uuid.uuid4().hex[:12])), ignore_errors=True)
