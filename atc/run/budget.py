"""Fit a run into its time budget: which models run, and with how many trials."""

from dataclasses import dataclass

from pydantic import BaseModel

# Estimates are rough, and the stack needs time too.
PLANNED_SHARE = 0.75
DEADLINE_SHARE = 0.95


@dataclass(frozen=True)
class Cost:
    """Estimated core-seconds. A feature that two models share is paid for once."""

    folds: float
    trial: float
    features: dict[str, float]
    wanted_trials: int


class Plan(BaseModel):
    """`trials` has the models that run; `shortfall` the seconds that each of the others would need."""

    trials: dict[str, int] = {}
    shortfall: dict[str, float] = {}
    finished: bool = False


def make_plan(costs: dict[str, Cost], seconds: float, workers: int, settled: dict[str, int]) -> Plan:
    """Admit models, cheapest first, then deal out trials. `settled` models were planned earlier."""
    plan = Plan(trials=dict(settled))
    left = seconds * workers * PLANNED_SHARE
    paid: set[str] = set()
    waiting = {name: cost for name, cost in costs.items() if name not in settled}
    admitted = {}

    def price(name: str) -> float:
        return costs[name].folds + sum(cost for key, cost in costs[name].features.items() if key not in paid)

    while waiting:
        name = min(waiting, key=price)
        cost = waiting.pop(name)
        if price(name) <= left or not plan.trials.keys() & costs.keys():
            left -= price(name)
            paid |= cost.features.keys()
            plan.trials[name], admitted[name] = 0, cost
        else:
            plan.shortfall[name] = price(name) / workers
    for count in range(1, max((cost.wanted_trials for cost in admitted.values()), default=0) + 1):
        for name, cost in sorted(admitted.items(), key=lambda item: item[1].trial):
            if plan.trials[name] == count - 1 < cost.wanted_trials and cost.trial <= left:
                plan.trials[name] = count
                left -= cost.trial
    return plan
