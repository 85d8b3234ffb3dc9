"""Choose a bundle's members by their out-of-fold predictions: the best that fit, less those that add nothing."""

from collections.abc import Callable, Sequence

Team = frozenset[str]
# How many teams of each size the search builds on.
_BEAM = 3


def best_fitting(names: Sequence[str], fits: Callable[[Team], bool], gain: Callable[[Team], float]) -> Team | None:
    """Grow teams a member at a time. Among equals the smaller wins. None if no member fits even alone."""
    beam, found = [Team()], []
    while beam:
        grown = dict.fromkeys(team | {name} for team in beam for name in names if name not in team)
        beam = sorted(filter(fits, grown), key=gain, reverse=True)[:_BEAM]
        found += beam
    return max(found, key=gain, default=None)


def pruned(costliest_first: Sequence[str], gain: Callable[[Team], float], slack: float) -> Team:
    """Drop each member in turn if the rest score as well as the whole team did, less `slack` for them all."""
    team = whole = Team(costliest_first)
    for name in costliest_first:
        if len(team) > 1 and gain(team - {name}) >= gain(whole) - slack:
            team -= {name}
    return team
