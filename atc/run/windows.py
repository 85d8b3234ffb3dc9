"""Search context windows with a cheap stand-in model, on a sample, with several seeds."""

import itertools
import math
import statistics
from dataclasses import replace

from atc.data.texts import Window
from atc.ensemble.metrics import Metric
from atc.recipe.schema import WindowSearch
from atc.run.dispatch import Dispatcher
from atc.run.entries import SIDES, Entry
from atc.run.manifest import WindowScores
from atc.run.pool import together
from atc.run.tuning import Bench, ask, new_study


def _grid(entry: Entry) -> list[Window]:
    sides = []
    for side, default in zip(SIDES, entry.default.window, strict=True):
        turns = entry.space.get(side)
        sides.append(turns.choices or range(turns.extremes[0], turns.extremes[1] + 1) if turns else [default])
    return [Window(*turns) for turns in itertools.product(*sides)]


async def search_windows(
    search: WindowSearch, entry: Entry, metric: Metric | None, bench: Bench, dispatcher: Dispatcher
) -> tuple[list[WindowScores], Window]:
    """Every window tried with its score for each seed, and the window with the best mean."""
    entry = replace(entry, default=await dispatcher.prepare(entry.default, bench.language))
    await dispatcher.fetch(entry.default)
    entry = replace(entry, space={side: turns for side, turns in entry.space.items() if side in SIDES})
    scope = bench.scope(sample=search.sample)
    grid = _grid(entry)
    planned = len(grid) if search.method == "grid" else min(len(grid), search.trials)
    cells: dict[Window, WindowScores] = {}

    async def run(window: Window, repeat: int) -> float:
        setup = entry.with_window(window).default
        jobs = dispatcher.fit_jobs(setup, scope, [repeat], bench.seed + repeat, keep=False)
        await dispatcher.fit(jobs)
        return bench.score(metric, scope, jobs)

    async def mean_score(window: Window) -> float:
        if window not in cells:
            track = dispatcher.track
            track.stage = f"window {len(cells) + 1}/{planned}"
            track.left["windows"] = track.estimated / max(1, len(cells)) * (planned - len(cells) - 1)
            scores = await together(run(window, repeat) for repeat in range(min(search.seeds, bench.scheme.parts)))
            cells[window] = WindowScores(window=window, scores=scores)
        return statistics.fmean(cells[window].scores)

    if planned == len(grid):
        for window in grid:
            await mean_score(window)
    else:
        study = new_study(entry, metric, bench.seed)
        for _ in range(planned):
            trial, values = ask(study, entry)
            study.tell(trial, await mean_score(entry.setup(values).window))
    sign = metric.sign if metric else -1
    return list(cells.values()), max(cells, key=lambda window: sign * math.fsum(cells[window].scores))
