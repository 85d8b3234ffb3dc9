"""The conformance check: does a model keep the contract?"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from atc.data.folds import Scheme, Split
from atc.data.heads import Labels, Probabilities
from atc.data.texts import Corpus, Texts, Window
from atc.errors import AtcError
from atc.plugin.discovery import FILE_MODULE, author_traceback, discover, pack_classes, unpack_classes
from atc.plugin.fitting import fit_split, fit_splits
from atc.plugin.model import Model, checked_predict
from atc.plugin.planted import FOLDS, TURNS, Planted, planted
from atc.plugin.settling import settled_params
from atc.plugin.store import FeatureStore

_ENOUGH_ACCURACY = 0.8
# Iterative solvers stop at a tolerance, so two routes to one solution end a little apart.
_SOLVER_TOLERANCE = 0.02


def _require(holds: Any, remedy: str) -> None:
    if not holds:
        raise AtcError(remedy)


class _Checks:
    def __init__(self, kind: type[Model], params: Any, folder: Path) -> None:
        self.kind, self.params, self.folder = kind, params, folder
        self.task = planted(2, dialogues=True, before=min(1, kind.window.before))

    def texts(self, task: Planted, corpus: Corpus | None = None) -> Texts:
        store = FeatureStore(self.folder / "features", self.folder / "cache", task.corpus.digest, task.corpus)
        return store.texts(corpus or task.corpus, task.window)

    def split(self, task: Planted, fold: int = 0) -> Split:
        return Scheme(FOLDS).split(task.folds, fold, stops_early=self.kind.stops_early)

    def fit(self, task: Planted, labels: Labels | None = None) -> Model:
        model = self.kind(self.params, task.heads)
        fit_split(model, self.texts(task), task.labels if labels is None else labels, self.split(task))
        return model

    def held_out(self, model: Model, task: Planted) -> Probabilities:
        return checked_predict(model, self.texts(task)[self.split(task).held])

    def accuracy(self, proba: Probabilities, task: Planted) -> float:
        labels = task.labels[self.split(task).held]
        return min(
            float((proba[:, block].argmax(1) == labels[:, n]).mean()) for n, block in enumerate(task.heads.blocks)
        )

    def close(self, first: Probabilities, second: Probabilities, slack: float = 0) -> bool:
        return bool(np.abs(first - second).max() <= max(slack, self.kind.tolerance))

    @cached_property
    def model(self) -> Model:
        return self.fit(self.task)

    @cached_property
    def proba(self) -> Probabilities:
        return self.held_out(self.model, self.task)

    def shapes(self) -> None:
        pairs = planted(1, dialogues=False, pairs=True)
        self.held_out(self.fit(pairs), pairs)
        self.proba  # noqa: B018

    def learns(self) -> None:
        accuracy = self.accuracy(self.proba, self.task)
        _require(
            accuracy >= _ENOUGH_ACCURACY,
            f"Accuracy is {accuracy:.0%} where one word gives the class away. Keep the rows of `texts` and `labels` "
            "in step, return columns in class order, and give the defaults enough training.",
        )

    def batches(self) -> None:
        texts = self.texts(self.task)[self.split(self.task).held]
        order = np.random.default_rng(0).permutation(len(texts))
        shuffled = np.concatenate([checked_predict(self.model, texts[part]) for part in np.split(order, [1, 8])])
        _require(
            self.close(shuffled, self.proba[order]),
            "A row's probabilities depend on the other rows in the call. Return rows in the order given, mask "
            "padding, and take statistics from `fit`, never from the batch.",
        )

    def missing_class(self) -> None:
        # The middle class, so that columns which follow the classes seen end up in the wrong place.
        labels = self.task.labels.copy()
        labels[labels[:, 1] == 1, 1] = 0
        proba = self.held_out(self.fit(self.task, labels), self.task)[:, self.task.heads.blocks[1]]
        _require(
            (proba.argmax(1) == labels[self.split(self.task).held, 1]).mean() >= _ENOUGH_ACCURACY,
            "With a class absent from the training rows, the others move to the wrong columns. Size the output by "
            "`self.heads`, or subclass atc.PerHeadModel.",
        )

    def unannotated(self) -> None:
        labels = self.task.labels.copy()
        # Most rows, so that taking -1 for the last class would give every row that class.
        labels[np.arange(len(labels)) % 5 < 3, 0] = -1
        labels[np.arange(len(labels)) % 7 == 0, 1] = -1
        _require(
            self.accuracy(self.held_out(self.fit(self.task, labels), self.task), self.task) >= 0.7,
            "A label of -1 means not annotated, but seems to be learned as a class. Leave it out of that head's loss.",
        )

    def empty_text(self) -> None:
        task = planted(1, dialogues=True)
        text = ["" if row % 9 == 0 else "？" if row % 9 == 1 else words for row, words in enumerate(task.corpus.text)]
        task = replace(task, corpus=replace(task.corpus, text=text, max_after=None), window=Window(2, 2))
        model = self.fit(task)
        self.held_out(model, task)
        checked_predict(model, self.texts(task, Corpus([""], speaker=[""], dialogue=[0], language="en", parse=[[]])))

    def reloads(self) -> None:
        (self.folder / "model").mkdir()
        self.model.save(self.folder / "model")
        file = sys.modules[self.kind.__module__].__file__ if self.kind.__module__.startswith(FILE_MODULE) else None
        order = [file, pack_classes([] if file else [self.kind]), self.kind.name, str(self.folder)]
        done = subprocess.run(
            [sys.executable, "-P", "-m", "atc.plugin.check"],
            input=json.dumps([*order, self.params.model_dump(mode="json")]),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        remedy = "Keep all that `predict` needs in attributes whose names do not start with _, or define save and load."
        _require(done.returncode == 0, f"{done.stderr.strip()[-1500:]}\n{remedy}")
        _require(self.close(np.load(self.folder / "reloaded.npy"), self.proba), f"It predicts differently. {remedy}")

    def repeatable(self) -> None:
        _require(
            np.abs(self.proba - self.held_out(self.fit(self.task), self.task)).max() <= 1e-6,
            "Two fits with one seed differ. Draw all randomness from `self.seed`, and keep no state between fits.",
        )

    def _all_folds(self, labels: Labels) -> Probabilities:
        # Fold 0 goes last, after a model that saw its rows.
        folds = range(FOLDS) if self.kind.fits_folds_together() else range(2)
        models = [self.kind(self.params, self.task.heads) for _ in folds]
        fit_splits(models, self.texts(self.task), labels, [self.split(self.task, fold) for fold in reversed(folds)])
        return self.held_out(models[-1], self.task)

    def folds_together(self) -> None:
        _require(
            not self.kind.fits_folds_together()
            or self.close(self._all_folds(self.task.labels), self.proba, _SOLVER_TOLERANCE),
            "`fit_folds` and `fit` give different models. Both must solve the same problem on the same rows.",
        )

    def no_leak(self) -> None:
        changed = self.task.labels.copy()
        held = self.task.folds == 0
        changed[held] = (changed[held] + 1) % [head.size for head in self.task.heads]
        before = self._all_folds(self.task.labels) if self.kind.fits_folds_together() else self.proba
        _require(
            np.abs(before - self._all_folds(changed)).max() <= 1e-5,
            "A fold's predictions change with that fold's own labels. Never start from another fold's model, and "
            "keep nothing that was learned from labels outside `self`.",
        )

    def live(self) -> None:
        corpus, held = self.task.corpus, self.split(self.task).held
        text = [
            words if row % TURNS < TURNS // 2 else "great blue " * (row % 7) for row, words in enumerate(corpus.text)
        ]
        early = held % TURNS < TURNS // 2
        proba = checked_predict(self.model, self.texts(self.task, replace(corpus, text=text))[held[early]])
        _require(
            self.close(proba, self.proba[early]),
            "With max_after: 0, later turns change a prediction. Read context through `texts.neighbours` or "
            "`texts.strings`, and respect `texts.corpus.max_after` in shared features.",
        )


_CHECKS: dict[str, Callable[[_Checks], None]] = {
    "shapes and sums": _Checks.shapes,
    "learns a planted signal": _Checks.learns,
    "row order and batch size do not matter": _Checks.batches,
    "a class missing from a fold": _Checks.missing_class,
    "unannotated labels": _Checks.unannotated,
    "empty text": _Checks.empty_text,
    "reloads in a new process": _Checks.reloads,
    "repeatable": _Checks.repeatable,
    "the all-folds path agrees with the plain one": _Checks.folds_together,
    "no leak": _Checks.no_leak,
    "later turns stay unseen in live use": _Checks.live,
}


def findings(kind: type[Model], params: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Each check's title, and what to change if it failed. If the first fails, the rest cannot run."""
    settled = settled_params(kind, params, "en")
    kind.fetch(settled)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        checks = _Checks(kind, settled, Path(folder))
        for title, check in _CHECKS.items():
            try:
                check(checks)
            except Exception as error:
                crash = f"{author_traceback(error)}\nThe model must cope with this case without raising."
                yield title, str(error) if isinstance(error, AtcError) else crash
                if check is _Checks.shapes:
                    return
            else:
                yield title, None


def check_plugin(model: type[Model], **params: Any) -> None:
    """For pytest: raise `AssertionError` with every failed check. `params` replace the model's defaults."""
    failures = [f"{title}: {problem}" for title, problem in findings(model, params) if problem]
    if failures:
        raise AssertionError("\n".join([f"{model.name} breaks the plugin contract.", *failures]))


def _reload(file: str | None, packed: str, name: str, folder: str, params: Any) -> None:
    kind = discover([Path(file)]).model(name) if file else unpack_classes(packed)[0]
    checks = _Checks(kind, kind.Params.model_validate(params), Path(folder))
    model = kind(checks.params, checks.task.heads)
    try:
        model.load(Path(folder, "model"))
        np.save(Path(folder, "reloaded.npy"), checks.held_out(model, checks.task))
    except Exception as error:
        sys.exit(author_traceback(error))


if __name__ == "__main__":
    _reload(*json.load(sys.stdin))
