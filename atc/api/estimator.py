"""atc as a scikit-learn classifier."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from atc.api.fitting import fit
from atc.api.trained import Plugins, load
from atc.data.table import MissingColumn
from atc.deploy.inputs import as_table

_UNNAMED = ["text", "second"]
_OWN = ("columns", "random_state")
# What predicting does not need.
_NOT_PICKLED = ("cache", "trials", "tests", "table.jsonl")


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`X` is texts, pairs of texts or a data frame. `y` is labels, or has a column for each target.

    `columns` holds `atc.fit`'s column arguments for a data frame. The run lives as long as the estimator does.
    """

    def __init__(
        self,
        time_budget: float | str = "5m",
        *,
        models: Sequence[str] | str | None = None,
        metric: str | None = None,
        columns: dict[str, Any] | None = None,
        plugins: Plugins = (),
        random_state: int = 0,
        workers: int | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.time_budget = time_budget
        self.models = models
        self.metric = metric
        self.columns = columns
        self.plugins = plugins
        self.random_state = random_state
        self.workers = workers
        self.device = device
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        if type_of_target(y, raise_unknown=True).startswith("continuous"):
            raise ValueError("Unknown label type: continuous. TextClassifier needs classes.")
        y, table = y.toarray() if hasattr(y, "toarray") else np.asarray(y), as_table("X", X, _UNNAMED)
        check_consistent_length(table.rows, y)
        # By number, classes that atc would spell alike stay apart, and the positive one is scikit-learn's.
        coded = [np.unique(column, return_inverse=True) for column in y.reshape(len(y), -1).T]
        # A split may leave a rare label without one positive row. Such a target is answered with its only class.
        prefix = "y"
        while any(f"{prefix}{n}" in table for n in range(len(coded))):
            prefix += "y"
        labels = {f"{prefix}{n}": numbers for n, (classes, numbers) in enumerate(coded) if len(classes) > 1}
        if not labels:
            raise ValueError("y holds one class only. TextClassifier needs two or more.")
        columns: dict[str, Any] = {"text": table.columns} if len(table.columns) == 1 else {}
        if table.columns == _UNNAMED:
            columns = dict(zip(("text", "pair"), _UNNAMED, strict=True))
        folder = tempfile.TemporaryDirectory(prefix="atc-", ignore_cleanup_errors=True)
        try:
            self.model_ = fit(
                {name: table[name] for name in table.columns} | labels,
                **(self.columns or columns),
                label=list(labels),
                out=Path(folder.name, "run"),
                seed=self.random_state,
                **{name: value for name, value in self.get_params(False).items() if name not in _OWN},
            )
        except MissingColumn as error:
            # The table that was searched also holds y, which is no column of X.
            raise MissingColumn(error.column, table) from None
        shutil.rmtree(self.model_.path / "cache", ignore_errors=True)
        self._folder, self._classes = folder, [classes for classes, _ in coded]
        self.classes_ = self._classes if len(coded) > 1 else self._classes[0]
        if self.model_.interrupted:
            # Else a search or a cross-validation would go on to its next fit.
            raise KeyboardInterrupt
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        predicted = self.model_.prediction(X).predicted
        heads, only = iter(predicted.T), np.zeros(len(predicted), np.int64)
        columns = [classes[next(heads) if len(classes) > 1 else only] for classes in self._classes]
        return np.stack(columns, 1) if len(columns) > 1 else np.asarray(columns[0])

    def predict_proba(self, X: Any) -> Any:
        """Columns follow `classes_`. For several targets, a list of such arrays."""
        check_is_fitted(self)
        proba = self.model_.prediction(X).proba.astype(np.float64)
        sizes = [len(classes) for classes in self._classes]
        heads = iter(np.split(proba, np.cumsum([size for size in sizes if size > 1]), 1))
        blocks = [next(heads) if size > 1 else np.ones((len(proba), 1)) for size in sizes]
        blocks = [block / block.sum(1, keepdims=True) for block in blocks]
        return blocks if len(blocks) > 1 else blocks[0]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_folder", None):
            run = state.pop("model_").path
            files = (file.relative_to(run) for file in run.rglob("*") if file.is_file())
            state["_files"] = {f.as_posix(): (run / f).read_bytes() for f in files if f.parts[0] not in _NOT_PICKLED}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", None)
        super().__setstate__(state)
        if files:
            self._folder = tempfile.TemporaryDirectory(prefix="atc-", ignore_cleanup_errors=True)
            for name, content in files.items():
                Path(self._folder.name, name).parent.mkdir(parents=True, exist_ok=True)
                Path(self._folder.name, name).write_bytes(content)
            self.model_ = load(self._folder.name, plugins=self.plugins, workers=self.workers, device=self.device)
