"""One thread runs the model. The requests that arrive while it works become its next batch, so none waits idly."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from atc.data.texts import Corpus
from atc.deploy.predictor import Prediction

_Result = TypeVar("_Result")


class _Job(NamedTuple):
    corpus: Corpus
    answer: asyncio.Future[Prediction]


class Batcher:
    """A batch has up to `size` rows, or one request that has more."""

    def __init__(self, predict: Callable[[Corpus], Prediction], size: int) -> None:
        self._predict, self._size = predict, size
        self._waiting: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "model")
        self._working: asyncio.Task[None] | None = None

    async def alone(self, work: Callable[[], _Result]) -> _Result:
        """Other work for the model, which takes its turn between two batches."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def predict(self, corpus: Corpus) -> Prediction:
        self._waiting.append(job := _Job(corpus, asyncio.get_running_loop().create_future()))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await job.answer

    async def _work(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft()]
            rows, parsed = len(batch[0].corpus), batch[0].corpus.parse is not None
            # Whether its rows come with a parse is the one way in which a request may differ in shape.
            while self._waiting and (self._waiting[0].corpus.parse is not None) == parsed:
                if (rows := rows + len(self._waiting[0].corpus)) > self._size:
                    break
                batch.append(self._waiting.popleft())
            await self._answer(batch)

    async def _answer(self, batch: list[_Job]) -> None:
        """A batch that fails is halved, until the request at fault is alone."""
        batch = [job for job in batch if not job.answer.cancelled()]
        if not (corpora := [job.corpus for job in batch]):
            return
        try:
            found = await self.alone(lambda: self._predict(corpora[0].extended(*corpora[1:])))
        except Exception as error:
            if len(batch) > 1:
                await self._answer(batch[: len(batch) // 2])
                await self._answer(batch[len(batch) // 2 :])
            elif not batch[0].answer.cancelled():
                batch[0].answer.set_exception(error)
            return
        for job, (start, stop) in zip(batch, pairwise(accumulate(map(len, corpora), initial=0)), strict=True):
            if not job.answer.cancelled():
                job.answer.set_result(found[start:stop])
