"""One model of a finished run or a bundle, loaded into this process."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from atc.data.heads import Heads, Probabilities
from atc.data.texts import Corpus, FeatureSource, Texts, Window
from atc.errors import AtcError, MissingParse
from atc.plugin.assets import Asset
from atc.plugin.discovery import Registry, author_traceback
from atc.plugin.features import Feature
from atc.plugin.model import Merged, Model, checked_predict
from atc.plugin.state import load_state
from atc.plugin.store import MemoryStore, state_folder
from atc.run.folder import RunFolder
from atc.run.jobs import FitReport, saved_models
from atc.run.manifest import Manifest, ModelRecord


class Unparsed(AtcError):
    """Rows came without their parse column, and a model needs a parse that this machine cannot make."""


def cause_of(error: Exception) -> str:
    """Why a plugin failed. Only a fault in its code needs a traceback."""
    return str(error) if isinstance(error, AtcError | OSError) else author_traceback(error)


class Member:
    """`kept` is where the members of one folder keep what their features load."""

    def __init__(
        self,
        folder: RunFolder,
        record: ModelRecord,
        manifest: Manifest,
        registry: Registry,
        device: str,
        kept: dict[Any, Any],
    ) -> None:
        assert record.setup
        self.name, self.record = record.name, record
        self._setup, self._heads, self._device, self._kept = record.setup, Heads(manifest.heads), device, kept
        self._parse_column = manifest.columns.parse
        if record.setup.plugin not in registry.models:
            remedy = "Install its package, or in Python give its class in `plugins`."
            if record.plugin_file:
                file = folder / "plugins" / record.plugin_file
                remedy = f"atc never runs a run folder's code unasked. If you trust it, add --plugin {file}"
            raise AtcError(f'{record.name} needs the plugin "{record.setup.plugin}". {remedy}')
        self.kind = registry.model(record.setup.plugin)
        self.file = registry.files.get(record.setup.plugin)
        """The plugin file that it runs, if it comes from one."""
        self.root = folder.path.resolve()
        self._fits = [self.root / "fits" / name for name in record.fits]
        self.states: dict[str, Mapping[str, Any]] = {}
        """The fitted features that it has read so far."""
        with self.blamed():
            self.params = self.kind.Params.model_validate(record.setup.params, context={"root": self.root})
            self.report = FitReport.read(self._fits[0])

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except MissingParse as missing:
            raise self._without_recipe(missing) from None
        except Exception as error:
            raise AtcError(f"{self.name} cannot predict: {cause_of(error)}") from None

    def _without_recipe(self, missing: MissingParse) -> AtcError:
        """Its own remedy points to the recipe, which is of no help once the run is trained."""
        cause = f"{self.name} cannot predict: {missing.cause}."
        parser = "the extra `parse` and a spaCy model, or choose another model with --model."
        if not (column := self._parse_column):
            return AtcError(f"{cause}\nInstall {parser}")
        return Unparsed(
            f'{cause}\nGive the parse in a column "{column}" (to `atc explain`, with --parse), or install {parser}'
        )

    @cached_property
    def models(self) -> list[Model]:
        """One a fold."""
        return [m for fit in self._fits for m in saved_models(self.kind, self.params, self._heads, self._device, fit)]

    @cached_property
    def features(self) -> list[Feature]:
        """Those that it declares. What they need is downloaded if this machine lacks it."""
        self.kind.fetch(self.params)
        return list(self.kind.features(self.params))

    @cached_property
    def assets(self) -> list[Asset]:
        with self.blamed():
            self.kind.fetch(self.params)
            return list(self.kind.assets(self.params))

    @cached_property
    def merged(self) -> Merged | None:
        return self.kind.merge(self.models) if len(self.models) > 1 else None

    def probabilities(self, texts: Texts, threads: int) -> Probabilities:
        """The mean over its folds."""
        with self.blamed():
            if self.merged or len(self.models) == 1:
                return checked_predict(self.models[0], texts, self.merged)
            in_parallel = threads > 1 and self.kind.choose_device(self._device) == "cpu"
            with ThreadPoolExecutor(threads) as pool:
                folds = (pool.map if in_parallel else map)(partial(checked_predict, texts=texts), self.models)
                total = sum(folds, np.zeros((len(texts), self._heads.width)))
        return (total / len(self.models)).astype(np.float32)

    def alone(self, corpus: Corpus, threads: int) -> Probabilities:
        """Its probabilities, with no feature shared."""
        texts = self.texts(corpus, {}, threads)
        with self.blamed():
            for feature in self.features:
                texts.feature(feature)
        return self.probabilities(texts, threads)

    def _state(self, feature: Feature) -> Mapping[str, Any]:
        if feature.identity not in self.states:
            folder = state_folder(self.root / "features", self.report.usage.states, feature)
            self.states[feature.identity] = load_state(folder)
        return self.states[feature.identity]

    def texts(self, corpus: Corpus, shared: dict[Any, Any], threads: int) -> Texts:
        """The corpus in this model's form. Members that were fitted on the same text share features in `shared`."""
        setup, origin = self._setup, self.report.origin
        kept, values = (place.setdefault(origin, {}) for place in (self._kept, shared))
        source: FeatureSource = MemoryStore(self._state, threads, self._device, kept, values)
        texts = Texts(corpus, np.arange(len(corpus)), setup.window, source)
        return texts if setup.form == "blocks" else Texts(texts.rendered(setup.form), texts.rows, Window(), source)
