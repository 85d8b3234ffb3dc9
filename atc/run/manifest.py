"""`run.json`: what a finished run contains, and how each model scored."""

from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel

from atc.data.heads import Head
from atc.data.texts import Window
from atc.data.words import Segmenter
from atc.ensemble.decisions import Rule
from atc.ensemble.stack import Ensemble
from atc.ensemble.trust import Trust
from atc.recipe.schema import Columns, Context, Form

FORMAT = 3


def _plain(name: str) -> str:
    if name == ".." or PurePath(name).name != name:
        raise ValueError("a path could lead out of the folder")
    return name


FileName = Annotated[str, AfterValidator(_plain)]


class Setup(BaseModel, frozen=True):
    """A plugin with its parameters and its view of the text."""

    plugin: str
    params: dict[str, Any]
    form: Form
    window: Window


class Trial(BaseModel):
    """`score` is over the folds that the trial reached."""

    values: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    score: float | None
    folds: int


class Scores(Rule):
    """`spread` is the standard deviation over folds; intervals hold 95% of resamples of groups."""

    oof: float
    spread: float
    interval: tuple[float, float]
    test: float | None = None
    test_interval: tuple[float, float] | None = None
    weight: float | None = None
    loss_without: float | None = None


class ModelRecord(BaseModel):
    """One row of the leaderboard. `fits` are folders under `fits/`."""

    name: str
    status: Literal["ok", "skipped", "failed"] = "ok"
    cause: str | None = None
    out_of_time: bool = False
    setup: Setup | None = None
    plugin_file: FileName | None = None
    fits: list[FileName] = []
    folds: int | None = None
    trials: list[Trial] = []
    trial_metric: str | None = None
    seconds: float | None = None
    rows_per_second: float | None = None
    bytes: int | None = None
    scores: Scores | None = None


class WindowScores(BaseModel):
    window: Window
    scores: list[float]


class WindowSearchRecord(BaseModel):
    plugin: str
    metric: str
    higher_is_better: bool
    cells: list[WindowScores] = []
    winner: Window | None = None
    failed: bool = False
    cause: str | None = None


class Manifest(BaseModel):
    """`models` ends with the rows `stack` and `majority`. `ensemble` combines `members`, in that order.

    What format 1 lacks has a default that means what format 1 did.
    """

    format: int = FORMAT
    atc: str
    name: str
    note: str | None
    recipe: dict[str, Any]
    columns: Columns
    context: Context
    language: str
    simplify: bool = False
    segmenter: Segmenter = Segmenter()
    heads: list[Head]
    metric: str
    higher_is_better: bool
    rows: int
    folds: int
    holdout: float | None = None
    sources: list[str] = []
    """Digests of the files that the run read, which no output may replace."""
    data: str
    texts: str
    """A digest of the training rows' text alone, which tells whether two runs can be compared."""
    test_corpus: str | None = None
    """The file in `cache/` that holds the test rows' text, until the cache is cleared."""
    results: str
    models: list[ModelRecord]
    members: list[str]
    ensemble: Ensemble | None
    trust: Trust | None = None
    window_search: WindowSearchRecord | None

    def record(self, name: str) -> ModelRecord:
        return next(record for record in self.models if record.name == name)

    @property
    def failed(self) -> bool:
        search_failed = self.window_search is not None and self.window_search.failed
        return search_failed or any(record.status == "failed" for record in self.models)
