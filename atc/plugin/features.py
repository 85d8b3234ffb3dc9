"""Shared features: label-free work that is done once for all folds, trials and models."""

import errno
import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict

from atc.data.texts import Corpus, Texts, Window
from atc.errors import AtcError
from atc.plugin.source import code_digest, core_digest, digest
from atc.plugin.state import PARTIAL, building, folder_bytes, load_state, save_state


@dataclass(frozen=True)
class Work:
    """What a feature may use while it is computed."""

    threads: int
    device: str
    _folder: Path
    _store: "FeatureStore"
    _corpus: Corpus

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An array on disk, for values too large for memory. Return it as it is."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._store.make_room(size, self._corpus)
        # Writing through a memory map to a full disk kills the process without a message.
        if size > shutil.disk_usage(self._folder).free:
            raise OSError(errno.ENOSPC, f"{size / 1e9:.2f} GB of features do not fit on the disk")
        path = self._folder / f"large{len(list(self._folder.iterdir()))}.npy"
        return np.lib.format.open_memmap(path.resolve(), "w+", dtype, shape)

    def has(self, feature: "Feature") -> bool:
        """Whether another feature's values are there for the taking."""
        return self._store.values_folder(feature, self._corpus).exists()


class Feature(BaseModel):
    """Subclass this. The fields identify the feature: equal features are computed once."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    parallel: ClassVar[bool] = False
    """Whether it can use `work.threads` cores. Its values must not depend on their number."""

    def fit(self, texts: Texts, work: Work) -> Mapping[str, Any]:
        """Learn from all the training text. The result is saved with the run: see `texts.fitted`."""
        return {}

    def transform(self, texts: Texts, work: Work) -> Mapping[str, Any]:
        """Return arrays, sparse matrices and plain values for all the rows of a corpus."""
        raise NotImplementedError(f"{type(self).__name__} must define transform(self, texts, work).")

    def reuses(self) -> Sequence["Feature"]:
        """Features that make this one cheaper, and so go first if another model declares them."""
        return []

    def choose_device(self, requested: str) -> str:
        """Where it will compute. Jobs that are not on the `cpu` run one at a time."""
        return "cpu"

    def variant(self, device: str) -> str:
        """Whatever decides the values besides fields and code, such as the precision that a device allows."""
        return ""

    def cost(self, texts: Texts, device: str) -> float:
        """Roughly the seconds that one core needs."""
        return 0.0

    @property
    def identity(self) -> str:
        """Free of the code's digest, so that later code finds what earlier code fitted."""
        return f"{type(self).__name__}-{digest(self.model_dump(mode='json', exclude_defaults=True))}"


class Usage(BaseModel):
    """The features behind a result: the folder of each fitted state, and the core-seconds of each step."""

    states: dict[str, str] = {}
    fitting: dict[str, float] = {}
    transforming: dict[str, float] = {}

    def add(self, other: "Usage") -> None:
        self.states |= other.states
        self.fitting |= other.fitting
        self.transforming |= other.transforming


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
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    """Time spent on features, or waiting for them."""
    _loaded: dict[Path, tuple[Mapping[str, Any], Usage]] = field(default_factory=dict)

    def texts(self, corpus: Corpus, window: Window) -> Texts:
        return Texts(corpus, np.arange(len(corpus)), window, self)

    def values_folder(self, feature: Feature, corpus: Corpus) -> Path:
        key = self._key(feature, self.origin, corpus.digest, feature.variant(self.device))
        return self.cache / f"{key}.{corpus.digest[:8]}"

    def make_room(self, size: int, corpus: Corpus) -> None:
        """Keep the cache under its cap by dropping values of other texts, such as earlier trials', oldest first."""
        used = folder_bytes(self.cache)
        others = [path for path in self.cache.glob("[!.]*-*.*") if path.suffix != f".{corpus.digest[:8]}"]
        for path in sorted(others, key=lambda path: path.stat().st_mtime) if used + size > self.cap_bytes else ():
            freed, doomed = folder_bytes(path), path.with_name(PARTIAL + path.name)
            with suppress(OSError):
                shutil.rmtree(path.rename(doomed))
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
            folder = self.fitted / Path(self.states.get(feature.identity, "absent")).name
            if not folder.is_dir():
                raise AtcError(f"The run has no fitted {type(feature).__name__}. Was the plugin changed since?")
            return self._load(folder)
        folder = self.fitted / self._key(feature, self.origin)
        return self._obtain(folder, feature, feature.fit, self.train)

    def _key(self, feature: Feature, *inputs: object) -> str:
        code = code_digest(type(feature)), core_digest("data/texts.py")
        return f"{type(feature).__name__}-{digest(feature, code, inputs)}"

    def _load(self, folder: Path) -> Mapping[str, Any]:
        if folder not in self._loaded:
            usage = Usage.model_validate_json((folder / "usage.json").read_bytes())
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
        outer, self.usage = self.usage, Usage()
        try:
            with building(folder) as partial:
                work = Work(threads, self.device, partial, self, corpus)
                save_state(step(self.texts(corpus, Window()), work), partial)
                seconds = (time.perf_counter() - started - (self.seconds - before)) * threads
                if folder.parent == self.fitted:
                    self.usage.states[feature.identity] = folder.name
                    self.usage.fitting[folder.name] = seconds
                else:
                    self.usage.transforming[folder.name] = seconds
                (partial / "usage.json").write_text(self.usage.model_dump_json(), "utf-8")
        finally:
            self.usage = outer
