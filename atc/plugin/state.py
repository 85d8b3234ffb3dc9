"""Store nested values as JSON and arrays. Nothing is pickled, so loading runs no code."""

import json
import mmap
import os
import shutil
import uuid
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from atc.errors import AtcError
from atc.plugin.estimators import load_estimator, save_estimator

_PLAIN = (type(None), bool, int, float, str)
_CONTAINERS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {"dict": dict, "Counter": Counter, "OrderedDict": OrderedDict}
_MAP_FROM_BYTES = 1 << 20
PARTIAL = ".partial-"


@contextmanager
def reading_stored(path: Path) -> Iterator[None]:
    """Name a file or folder that turns out to be cut short, where no list of sizes told so before."""
    try:
        yield
    except (ValueError, EOFError, BadZipFile) as error:
        raise AtcError(f"{path} is damaged ({error}). Delete it, and repeat the command that made the run.") from None


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `folder` once the block succeeds."""
    partial = folder.with_name(PARTIAL + uuid.uuid4().hex[:12])
    partial.mkdir(parents=True)
    try:
        yield partial
        try:
            partial.rename(folder)
        except OSError:
            # Folders are named for their content, so whoever came first wrote the same.
            if not folder.exists():
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file that replaces `path` in one step, once the block succeeds."""
    partial = path.with_name(PARTIAL + uuid.uuid4().hex[:12])
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def folder_bytes(folder: Path) -> int:
    sizes = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                sizes += Path(parent, name).stat().st_size
            except FileNotFoundError:
                continue
    return sizes


def save_state(state: Mapping[str, Any], folder: Path) -> None:
    files = 0

    def file(suffix: str) -> Path:
        nonlocal files
        files += 1
        return folder / f"{files}.{suffix}"

    def encode(value: Any, where: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, _PLAIN):
            return value
        # A view of a memory map has its file name too, but another base.
        is_mapped = isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap)
        if is_mapped and (path := Path(value.filename or "")).parent == folder.resolve():
            value.flush()
            return {"array": path.name}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            np.save(path := file("npy"), value, allow_pickle=False)
            return {"array": path.name}
        if isinstance(value, bytes):
            (path := file("bin")).write_bytes(value)
            return {"bytes": path.name}
        if isinstance(value, list):
            return [encode(item, where) for item in value]
        # Another kind of mapping, such as a defaultdict, would come back as something that behaves differently.
        if type(value) in _MAPPINGS.values():
            return {
                type(value).__name__: [[encode(k, where), encode(v, where or f"self.{k}")] for k, v in value.items()]
            }
        for tag, kind in _CONTAINERS.items():
            if type(value) is kind:
                return {tag: encode(list(value), where)}
        if type(value).__module__.startswith("scipy.sparse"):
            matrix = value.tocsr()
            return {
                "sparse": encode(
                    [(matrix.data, matrix.indices, matrix.indptr), matrix.shape, type(value).__name__], where
                )
            }
        if hasattr(value, "get_params"):
            if refused := save_estimator(value, path := file("skops")):
                raise _unsavable(where, ", ".join(refused))
            return {"skops": path.name}
        raise _unsavable(where, type(value).__name__)

    (folder / "state.json").write_text(json.dumps(encode(dict(state), "")), "utf-8")


def load_state(folder: Path) -> dict[str, Any]:
    """Read what `save_state` wrote. Large arrays are memory-mapped, copy on write."""

    def decode(node: dict[str, Any]) -> Any:
        [(tag, content)] = node.items()
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(content))
        if tag in _CONTAINERS:
            return _CONTAINERS[tag](content)
        if tag == "sparse":
            from scipy import sparse

            arrays, shape, kind = content
            matrix = (sparse.csr_matrix if kind.endswith("matrix") else sparse.csr_array)(arrays, shape=shape)
            return matrix.asformat(kind[:3])
        path = folder / Path(content).name
        if tag == "array":
            mapped = path.stat().st_size > _MAP_FROM_BYTES
            return np.asarray(np.load(path, "c" if mapped else None, allow_pickle=False))
        return path.read_bytes() if tag == "bytes" else load_estimator(path)

    with reading_stored(folder):
        return dict(json.loads((folder / "state.json").read_text("utf-8"), object_hook=decode))


def _unsavable(where: str, what: str) -> AtcError:
    return AtcError(
        f"{where} holds a {what}, which cannot be saved without pickle. Keep arrays, plain values, dicts or "
        "scikit-learn's own estimators there, or define save and load."
    )
