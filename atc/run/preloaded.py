"""A worker that is forked with its imports done, for as long as a new process would import the same.

The fork server outlives a run: in a notebook or a Dask worker, code and settings change under it.
"""

import importlib
import importlib.metadata
import os
import site
import sys
from pathlib import Path

from atc.run import forks, worker

# What the loader, the interpreter and the preloaded libraries read only once.
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "TMPDIR", "NPY_", "NUMPY_", "OPENBLAS_", "SCIPY_")
_files: list[Path] = []
_at_preload: list[object] = []


def _modified(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


def _circumstances() -> list[object]:
    settings = {name: value for name, value in os.environ.items() if name.startswith(_READ_AT_START)}
    path = os.environ.get("PYTHONPATH")
    return [settings, path and [*map(os.path.abspath, path.split(os.pathsep))], [*map(_modified, _files)]]


def preload() -> None:
    """Other people's plugins are left out: their imports may start threads or a GPU."""
    for entry in importlib.metadata.distribution("atc-automl").entry_points.select(group="atc"):
        entry.load()
    loaded = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    # Installing a package touches one of these folders.
    _files.extend(Path(name) for name in (*loaded, *site.getsitepackages(), site.getusersitepackages()) if name)
    _at_preload.extend(_circumstances())


def main() -> None:
    if _circumstances() != _at_preload:
        os.execv(sys.executable, [*forks.PYTHON, forks.WORKER])
    importlib.invalidate_caches()
    worker.main()
