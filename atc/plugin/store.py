"""Where shared features are computed and kept: on disk for a run's workers, and in memory for new rows."""

import errno
import math
import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel

from atc.data.texts import Corpus, Texts, Window
from atc.errors import AtcError
from atc.plugin.features import Feature, Work
from atc.plugin.seals import discard, sealed, whole
from atc.plugin.source import code_digest, core_digest, digest
from atc.plugin.state import folder_bytes, load_state, save_state


class Usage(BaseModel):
    """The features behind a result: the folder of each fitted state, and the core-seconds of each step."""

    states: dict[str, str] = {}
    fitting: dict[str, float] = {}
    transforming: dict[str, float] = {}

    def add(self, other: "Usage") -> None:
        self.states |= other.states
        self.fitting |= other.fitting
        self.transforming |= other.transforming


def state_folder(fitted: Path, states: Mapping[str, str], feature: Feature) -> Path:
    folder = fitted / Path(states.get(feature.identity, "absent")).name
    if not folder.is_dir():
        raise AtcError(f"The run has no fitted {type(feature).__name__}. Was the plugin changed since?")
    return whole(folder)


@dataclass
class FeatureStore:
    """Computes features under a lock and keeps them: fitted states in `fitted`, values in `cache`.

    `origin` is the digest of the training text. While training, `train` is that text; while predicting,
    `states` names what was fitted on it.
    """

    fitted: Path
    cache: Path
    origin: str
    train: Corpus | None = None
    states: Mapping[str, str] = field(default_factory=dict)
    threads: int = 1
    device: str = "auto"
    cap_bytes: float = math.inf
    carried: str = ""
    """The classes that came with the job, which stand for the source of those that have no file."""
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    """Time spent on features, or waiting for them."""
    _loaded: dict[Path, tuple[Mapping[str, Any], Usage]] = field(default_factory=dict)

    def texts(self, corpus: Corpus, window: Window) -> Texts:
        return Texts(corpus, np.arange(len(corpus)), window, self)

    def values_folder(self, feature: Feature, corpus: Corpus) -> Path:
        key = self._key(feature, self.origin, corpus.digest, feature.variant(self.device))
        return self.cache / f"{key}.{corpus.digest[:8]}"

    def _allocate(self, folder: Path, corpus: Corpus, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._make_room(size, corpus)
        # Writing through a memory map to a full disk kills the process without a message.
        if size > shutil.disk_usage(folder).free:
            raise OSError(errno.ENOSPC, f"{size / 1e9:.2f} GB of features do not fit on the disk")
        path = folder / f"large{len(list(folder.iterdir()))}.npy"
        array = np.lib.format.open_memmap(path.resolve(), "w+", dtype, shape)
        if hasattr(os, "posix_fallocate"):
            # Or another job could take the space meanwhile.
            with path.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
        return array

    def _make_room(self, size: int, corpus: Corpus) -> None:
        """Keep the cache under its cap by dropping values of other texts, such as earlier trials', oldest first."""
        used = folder_bytes(self.cache)
        others = [path for path in self.cache.glob("[!.]*-*.*") if path.suffix != f".{corpus.digest[:8]}"]
        for path in sorted(others, key=lambda path: path.stat().st_mtime) if used + size > self.cap_bytes else ():
            freed = folder_bytes(path)
            with suppress(OSError):
                discard(path)
                used -= freed
            if used + size <= self.cap_bytes:
                return
        if used + size > self.cap_bytes:
            raise AtcError(
                f"its features need {size / 1e9:.2f} GB beside the {used / 1e9:.2f} GB cached, which is over "
                f"cache_gb ({self.cap_bytes / 1e9:g}). Raise it, or free the cache with `atc cache RUN --clear`."
            )

    def values(self, feature: Feature, corpus: Corpus) -> Mapping[str, Any]:
        return self._obtain(self.values_folder(feature, corpus), feature, feature.transform, corpus)

    def state(self, feature: Feature) -> Mapping[str, Any]:
        if self.train is None:
            return self._load(state_folder(self.fitted, self.states, feature))
        folder = self.fitted / self._key(feature, self.origin)
        return self._obtain(folder, feature, feature.fit, self.train)

    def _key(self, feature: Feature, *inputs: object) -> str:
        code = code_digest(type(feature), self.carried), core_digest("data/texts.py", "data/words.py")
        return f"{type(feature).__name__}-{digest(feature, code, inputs)}"

    def _load(self, folder: Path) -> Mapping[str, Any]:
        if folder not in self._loaded:
            usage = Usage.model_validate_json((whole(folder) / "usage.json").read_bytes())
            self._loaded[folder] = load_state(folder), usage
        values, usage = self._loaded[folder]
        self.usage.add(usage)
        return values

    def _obtain(
        self, folder: Path, feature: Feature, step: Callable[[Texts, Work], Mapping[str, Any]], corpus: Corpus
    ) -> Mapping[str, Any]:
        if not folder.exists():
            started, before = time.perf_counter(), self.seconds
            (self.cache / "locks").mkdir(parents=True, exist_ok=True)
            with FileLock(self.cache / "locks" / folder.name):
                if not folder.exists():
                    self._compute(folder, feature, step, corpus)
            self.seconds = before + time.perf_counter() - started
        return self._load(folder)

    def _compute(
        self, folder: Path, feature: Feature, step: Callable[[Texts, Work], Mapping[str, Any]], corpus: Corpus
    ) -> None:
        started, before = time.perf_counter(), self.seconds
        threads = self.threads if feature.parallel else 1
        is_fitting = folder.parent == self.fitted
        own = self.fitted.with_name("pretrained") / folder.name if is_fitting else None
        outer, self.usage = self.usage, Usage()
        try:
            with sealed(folder) as place:
                allocate = partial(self._allocate, place, corpus)
                work = Work(threads, self.device, allocate, lambda one: self.values_folder(one, corpus).exists(), own)
                save_state(step(self.texts(corpus, Window()), work), place)
                seconds = (time.perf_counter() - started - (self.seconds - before)) * threads
                if is_fitting:
                    self.usage.states[feature.identity] = folder.name
                    # What only fitting reads costs a new row nothing.
                    self.usage.fitting |= self.usage.transforming | {folder.name: seconds}
                    self.usage.transforming = {}
                else:
                    self.usage.transforming[folder.name] = seconds
                (place / "usage.json").write_text(self.usage.model_dump_json(), "utf-8")
        finally:
            self.usage = outer


@dataclass
class MemoryStore:
    """Features of new rows, kept for as long as the store is. `state` gives what a feature learned in training."""

    state: Callable[[Feature], Mapping[str, Any]]
    threads: int
    device: str
    kept: dict[Any, Any]
    _values: dict[tuple[type, str, Corpus], Mapping[str, Any]]
    _lock: Any = field(default_factory=threading.RLock)

    def values(self, feature: Feature, corpus: Corpus) -> Mapping[str, Any]:
        def key(feature: Feature) -> tuple[type, str, Corpus]:
            return type(feature), feature.model_dump_json(), corpus

        if (own := key(feature)) not in self._values:
            with self._lock:
                if own not in self._values:
                    threads = self.threads if feature.parallel else 1
                    work = Work(threads, self.device, np.zeros, lambda one: key(one) in self._values, kept=self.kept)
                    self._values[own] = feature.transform(Texts(corpus, np.arange(len(corpus)), Window(), self), work)
        return self._values[own]
