"""A finished run or a bundle, as Python code uses it. What predicting does not need is imported on first use."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from atc.data.dataset import Dataset
from atc.data.readers import read_table
from atc.deploy.answers import Answers
from atc.deploy.inputs import as_dialogue, input_table, one_row
from atc.deploy.predictor import Prediction, Predictor
from atc.errors import AtcError
from atc.plugin.discovery import Plugin

if TYPE_CHECKING:
    from atc.report.runs import Run

Plugins = Plugin | str | Sequence[Plugin | str]


def as_plugins(plugins: Plugins) -> list[Plugin]:
    listed = plugins if isinstance(plugins, Sequence) and not isinstance(plugins, str) else [plugins]
    return [Path(plugin) if isinstance(plugin, str) else plugin for plugin in listed]


class Trained:
    """Each method that takes `rows` gives one answer for one text or row, and else a list with one a row.

    With `dialogue`, the rows are the turns of one dialogue, in order. Any number of threads may call it at once.
    """

    interrupted = False
    """Whether Ctrl-C cut short the `fit` that returned this."""

    def __init__(self, predictor: Predictor, plugins: Sequence[Plugin]) -> None:
        self._predictor, self._plugins, self._columns = predictor, plugins, predictor.manifest.columns
        self._answers = Answers(predictor.heads)

    def __repr__(self) -> str:
        return f"<atc: {self._predictor.model} of {self.path}>"

    @property
    def path(self) -> Path:
        return self._predictor.folder.path

    @property
    def classes(self) -> Any:
        """The keys of `predict_proba`, in order; for several label columns, a list for each."""
        return self._answers.classes

    def _dataset(self, rows: Any, dialogue: bool = False) -> Dataset:
        if isinstance(rows, PathLike):
            table = read_table(Path(rows), self._columns.names, bare=self._columns.bare)
            return self._predictor.dataset(as_dialogue(table, self._columns) if dialogue else table)
        table = input_table("the input", one_row(rows, self._columns) or rows, self._columns, dialogue=dialogue)
        return self._predictor.dataset(table)

    def prediction(self, rows: Any, *, dialogue: bool = False) -> Prediction:
        """Probabilities and class numbers as arrays, in the order of the rows."""
        dataset = self._dataset(rows, dialogue)
        return self._predictor.predict(dataset.corpus)[dataset.table_order]

    def predict(self, rows: Any, precision: float | None = None, *, dialogue: bool = False) -> Any:
        """A label; a list of them for a joined column; a dict for several columns. None where it abstains."""
        if _is_empty(rows):
            return []
        cutoffs = self._predictor.cutoffs(precision) if precision else None
        labels = self._answers.labels(self.prediction(rows, dialogue=dialogue), cutoffs)
        return labels[0] if one_row(rows, self._columns) else labels

    def predict_proba(self, rows: Any, *, dialogue: bool = False) -> Any:
        """A dict from class to probability; for several label columns, one for each."""
        if _is_empty(rows):
            return []
        proba = self._answers.probabilities(self.prediction(rows, dialogue=dialogue))
        return proba[0] if one_row(rows, self._columns) else proba

    def explain(self, row: str | Mapping[str, Any]) -> list[dict[str, Any]]:
        """What `atc explain --json` prints."""
        from atc.deploy.explanation import explain
        from atc.report import explanations

        heads, corpus = self._predictor.heads, self._dataset(one_row(row, self._columns) or [row]).corpus
        explanation = explain(self._predictor, corpus)
        return explanations.records(heads, explanation, explanations.shown_heads(heads, explanation))

    @contextmanager
    def _reading(self) -> Iterator["Run"]:
        from atc.report.runs import Run

        try:
            if not self.path.exists():
                raise FileNotFoundError
            run = Run(self.path, self._plugins)
            run.manifest = self._predictor.manifest
            yield run
        except FileNotFoundError:
            raise AtcError(f"{self.path} was fitted again or removed after it was opened. Load it again.") from None

    def leaderboard(self) -> list[dict[str, Any]]:
        """What `atc leaderboard --json` prints."""
        from atc.report.leaderboard import leaderboard_rows

        with self._reading() as run:
            return leaderboard_rows(run)

    def audit(self) -> list[dict[str, str]]:
        """The rows of the sheet that `atc audit` writes."""
        from atc.report.audit import Audit

        with self._reading() as run:
            sheet = Audit(run).worksheet()
        return [dict(zip(sheet.columns, row, strict=True)) for row in sheet.rows]


def _is_empty(rows: Any) -> bool:
    return not isinstance(rows, str | bytes) and hasattr(rows, "__len__") and not len(rows)


def load(
    path: str | PathLike[str],
    model: str = "stack",
    *,
    plugins: Plugins = (),
    workers: int | None = None,
    device: str = "auto",
) -> Trained:
    """Open a finished run or a bundle. `plugins` are the files or classes of models that are not installed."""
    return Trained(Predictor(Path(path).absolute(), model, as_plugins(plugins), workers, device), as_plugins(plugins))
