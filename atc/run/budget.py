"""Spend a time budget. Each step is decided when a core comes free, by the time that is really left.

Every model first gets the largest of its sizes that fits, untuned unless tuning is cheap. What time remains goes to
tuning, and then to the models that their `share` kept out. Each step leaves a result that a later one can only replace.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from atc.errors import Skip
from atc.plugin.source import digest
from atc.plugin.state import write_file
from atc.run import clock
from atc.run.entries import Entry
from atc.run.pool import JobFailed, together
from atc.run.quotes import Quote
from atc.run.training import Trainer

# Work is planned to end at the first share of the budget, and is stopped at the second.
PLANNED_SHARE, DEADLINE_SHARE = 0.96, 1.03
_CHEAP_SHARE = 0.03
_REHEARSAL_SHARE = 0.15
_FEWEST_TRIALS = 3
_POLL_SECONDS = 0.02


class Choice(BaseModel, frozen=True):
    """Which of a model's sizes to train, with how many trials, and the budget that chose so."""

    size: int
    trials: int
    budget: float


class Plan(BaseModel):
    """By model. `pending` holds until the run has `finished`, so that it resumes what it began."""

    budget: float
    done: dict[str, Choice] = {}
    pending: dict[str, Choice] = {}
    finished: bool = False


@dataclass
class Scheduler:
    """`scoring` is the seconds to keep for the stack: a fixed part, and a part for each model."""

    trainer: Trainer
    budget: float
    started: float
    listed: bool
    scoring: tuple[float, float]
    restored: bool = False
    """Whether the results of earlier commands are all back."""
    _tasks: dict[str, "asyncio.Task[None]"] = field(default_factory=dict)
    _timed: dict[str, float] = field(default_factory=dict)
    _prices: dict[str, float] = field(default_factory=dict)
    _downloading: bool = False
    _ample: bool = False

    def __post_init__(self) -> None:
        self._path = self.trainer.folder / "plans" / "plan.json"
        plan = Plan.model_validate_json(self._path.read_bytes()) if self._path.exists() else Plan(budget=self.budget)
        self._resumed = not plan.finished and plan.budget == self.budget
        self._plan = plan if self._resumed else Plan(budget=self.budget, done=plan.done)
        self._keys = {
            name: f"{name} {digest([self.trainer.search_key(size) for size in entry.sizes], entry.seeds)}"
            for name, entry in self.trainer.entries.items()
        }

    async def run(self) -> None:
        work, pricing = asyncio.create_task(self._spend()), asyncio.create_task(self._price_all())
        try:
            while not (await asyncio.wait([work], timeout=0.1))[0]:
                if self.restored and self._count(self.trainer.has_result) and self._left(DEADLINE_SHARE) < 0:
                    break
            else:
                work.result()
            self._plan.finished = True
            self._save()
        finally:
            tasks = [work, pricing, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._skip_the_rest()

    async def _price_all(self) -> None:
        """So that a model whose turn never comes is listed with the time it needs. The first result goes before it."""
        while not self._count(self.trainer.has_result):
            await asyncio.sleep(_POLL_SECONDS)
        for name, entry in self.trainer.entries.items():
            with suppress(Skip, JobFailed):
                if not self._is_in(name):
                    seconds = (await self._quote(entry.sizes[-1], timed=False)).seconds
                    self._prices.setdefault(self._keys[name], seconds)

    def _skip_the_rest(self) -> None:
        for name in (name for name in self.trainer.entries if name not in self.trainer.outcomes):
            cause = "the time budget ran out" if self._plan.finished else "the run was stopped"
            if self._plan.finished and (seconds := self._prices.get(self._keys[name])):
                cause = f"it needs about {max(1, seconds):,.0f} s, more than the time budget had left"
            self.trainer.give_up(name, Skip(cause)).out_of_time = self._plan.finished

    def _save(self) -> None:
        self._path.parent.mkdir(exist_ok=True)
        write_file(self._path, self._plan.model_dump_json())

    def _count(self, test: Callable[[str], bool]) -> int:
        return sum(map(test, self.trainer.entries))

    def _is_in(self, name: str) -> bool:
        return self.trainer.has_result(name) or (name in self._tasks and not self._tasks[name].done())

    def _left(self, share: float) -> float:
        if self._downloading:
            return self.budget
        reserve = self.scoring[0] + self.scoring[1] * self._count(self._is_in)
        return self.started + share * self.budget - clock.now() - reserve

    @property
    def _available(self) -> float:
        """The seconds that one more model could have."""
        busy = sum(dispatcher.track.remaining for dispatcher in self.trainer.dispatchers.values())
        return self._left(PLANNED_SHARE) - self.scoring[1] - busy / self.trainer.shared.pool.size

    async def _room(self) -> None:
        """Wait for a core that stays free, since a model pauses for a moment between its jobs."""
        calm = 0
        while calm < 2 and not all(task.done() for task in self._tasks.values()):
            await asyncio.sleep(_POLL_SECONDS)
            calm = (calm + 1) * self.trainer.shared.pool.has_room
        for task in self._tasks.values():
            if task.done():
                task.result()

    async def _spend(self) -> None:
        trainer, plan, keys = self.trainer, self._plan, self._keys
        entries = list(trainer.entries.values())
        await together(trainer.train(_chosen(e, plan.done[keys[e.name]])) for e in entries if keys[e.name] in plan.done)
        self.restored = True
        search = trainer.search()
        if not self.listed:
            entries = await self._cheapest_first(entries)
        for entry in entries:
            if choice := plan.pending.get(keys[entry.name]):
                with trainer.guarding(entry.name):
                    await self._start(await trainer.quote(entry.sizes[choice.size]), choice)
        for step, capped in ((self._admit, True), (self._tune, True), (self._admit, False), (self._tune, False)):
            for entry in entries:
                if entry.name not in trainer.outcomes or trainer.has_result(entry.name):
                    with trainer.guarding(entry.name):
                        await step(entry, entry.share * self.budget if capped else self.budget)
        await together([search, *self._tasks.values()])

    async def _cheapest_first(self, entries: list[Entry]) -> list[Entry]:
        quotes = {}

        async def ask(entry: Entry) -> None:
            with self.trainer.guarding(entry.name):
                quotes[entry.name] = await self.trainer.quote(entry)

        await together(map(ask, entries))
        whole = sum(quote.seconds + quote.tuning_seconds(quote.entry.trials) for quote in quotes.values())
        self._ample = whole < self._available / 2
        return sorted((entry for entry in entries if entry.name in quotes), key=lambda e: quotes[e.name].seconds)

    async def _quote(self, entry: Entry, *, timed: bool) -> Quote:
        """The plugin's own estimate; or, where that is rough and matters, a timed sample's."""
        quote, model = await self.trainer.quote(entry), entry.model
        rough = not model.defines("cost") or (model.timed and quote.seconds > _CHEAP_SHARE * self.budget)
        key = digest(quote.setup)
        if timed and rough and key not in self._timed and all(map(quote.dispatcher.is_paid, quote.estimate.features)):
            rows, limit = len(quote.folds), _REHEARSAL_SHARE * self.budget
            size = min(rows, max(200, rows // 16))
            # If the sample takes too long, that may be the imports and features, so an estimate of its own stays.
            self._timed[key] = quote.estimate.cost if model.defines("cost") else limit * rows / size
            with suppress(TimeoutError):
                paused = None
                # A worker's own clock runs on through Ctrl-Z.
                while paused != (paused := clock.suspended()):
                    async with asyncio.timeout(limit):
                        seconds = await quote.dispatcher.rehearse(quote.setup, quote.scope, size)
                self._timed[key] = seconds * 0.9 / quote.training_share
        if key in self._timed:
            quote.estimate.cost, quote.estimate.predict_cost = self._timed[key], 0.05 * self._timed[key]
        return quote

    async def _admit(self, entry: Entry, most: float) -> None:
        """Start the largest size that fits, if it is larger than the one that the model has."""
        key = self._keys[entry.name]
        done = self._plan.done.get(key)
        if key in self._plan.pending or (done and (done.size == 0 or done.budget >= self.budget)):
            return
        unavailable = None
        for number, size in enumerate(entry.sizes[: done.size if done else None]):
            try:
                await self._room()
                # Whatever the budget, there must be one result.
                first = not self._count(self._is_in)
                quote = await self._quote(size, timed=self._available > 0 and not (first and not entry.smaller))
                self._prices[key] = quote.seconds
                if quote.seconds <= min(most, self._available) or (first and size is entry.sizes[-1]):
                    cheap = quote.tuning_seconds(size.trials) <= _CHEAP_SHARE * self._available
                    # No deadline stops the first model, so a guess at its cost is not enough.
                    tuned = cheap and entry.model.defines("cost") if first else cheap or self._ample
                    await self._start(quote, Choice(size=number, trials=size.trials * tuned, budget=self.budget))
                    return
            except Skip as skip:
                self._prices.pop(key, None)
                unavailable = skip
        if unavailable and key not in self._prices:
            raise unavailable

    async def _tune(self, entry: Entry, most: float) -> None:
        key = self._keys[entry.name]
        choice = self._plan.pending.get(key) or self._plan.done.get(key)
        if not choice or not (size := entry.sizes[choice.size]).space or choice.trials >= size.trials:
            return
        if entry.name in self._tasks:
            await self._tasks[entry.name]
        elif choice.budget >= self.budget and not self._resumed:
            return
        await self._room()
        quote = await self._quote(size, timed=False)
        trials = int((min(most, self._available) - quote.seconds) / quote.tuning_seconds(1)) + choice.trials
        if self.trainer.has_result(entry.name) and trials >= min(size.trials, choice.trials + _FEWEST_TRIALS):
            await self._start(quote, Choice(size=choice.size, trials=min(trials, size.trials), budget=self.budget))

    async def _start(self, quote: Quote, choice: Choice) -> None:
        entry, before = quote.entry, clock.now()
        key = self._keys[entry.name]
        self._downloading = True
        try:
            if await quote.dispatcher.fetch(quote.setup):
                self.started += clock.now() - before
        finally:
            self._downloading = False
        self._prices.pop(key, None)
        self._plan.pending[key] = choice
        self._save()
        # Work that was admitted earlier gets the cores first.
        quote.dispatcher.rank = before
        self.trainer.expect(quote)

        async def train() -> None:
            earlier = self.trainer.outcomes.get(entry.name)
            await self.trainer.train(replace(entry, trials=choice.trials))
            del self._plan.pending[key]
            if self.trainer.has_result(entry.name) and self.trainer.outcomes[entry.name] is not earlier:
                self._plan.done[key] = choice
            self._save()

        self._tasks[entry.name] = asyncio.create_task(train())


def _chosen(entry: Entry, choice: Choice) -> Entry:
    return replace(entry.sizes[choice.size], trials=choice.trials)
