"""The progress of predicting a table."""

import time
from collections.abc import Sequence

from atc.data.texts import Corpus
from atc.deploy.predictor import Prediction, Predictor
from atc.report.progress import Progress
from atc.run.status import Activity, Status


class Predicting(Progress):
    """Announces a table of `rows` rows, or None if that is not known, and counts those that are `done`."""

    def __init__(self, name: str, described: str, rows: int | None, notices: Sequence[str], bars: bool = True) -> None:
        super().__init__()
        self._name, self._rows, self._bars, self._started, self.done = name, rows, bars, time.monotonic(), 0
        for line in (described + f": {rows or 0:,} {'row' if rows == 1 else 'rows'}" * bool(rows), *notices):
            self.note(line)

    def predict(self, predictor: Predictor, corpus: Corpus) -> Prediction:
        prediction = predictor.predict(corpus, lambda share: self._reach(self.done + round(share * len(corpus))))
        self.done += len(corpus)
        return prediction

    def _reach(self, row: int) -> None:
        elapsed, share = time.monotonic() - self._started, row / self._rows if self._rows else 0
        activity = Activity(
            name=self._name, stage="predicting", detail=f"row {row:,}", share=share, finished=share >= 1
        )
        if self._bars:
            self.show(Status(activities=[activity], elapsed=elapsed, remaining=share and elapsed / share - elapsed))
