"""Clear a run folder of what is damaged or stands on something lost, so that the run makes it again."""

import json
from contextlib import suppress
from pathlib import Path

from atc.plugin.seals import discard, is_damaged
from atc.plugin.store import Usage
from atc.run.jobs import FitReport

_SEALED = ("cache", "data", "features", "files", "fits", "results", "tests", "trials")


def repair(run: Path) -> list[str]:
    """Returns the names of the damaged parts."""
    folders = [path for kind in _SEALED for path in (run / kind).glob("[!.]*") if path.is_dir()]
    damaged = [*filter(is_damaged, folders)]
    stands_on = {folder: _states(folder) for folder in folders if folder not in damaged}
    lost = {run / "features" / state for states in stands_on.values() for state in states} - stands_on.keys()
    # A feature may come out differently when it is fitted again, so what stands on it goes first.
    for folder, states in stands_on.items():
        if any(run / "features" / state in lost for state in states):
            discard(folder)
    for folder in damaged:
        discard(folder)
    damaged += sorted(lost - {*damaged})
    for file in (*run.glob("tuning/*.json"), *run.glob("plans/*.json")):
        try:
            json.loads(file.read_bytes())
        except ValueError:
            file.unlink()
            damaged.append(file)
    return [path.relative_to(run).as_posix() for path in damaged]


def _states(folder: Path) -> list[str]:
    """The fitted features behind a fit or a feature. A record that is absent or unreadable names none."""
    with suppress(OSError, ValueError):
        if (folder / "fit.json").exists():
            return [*FitReport.read(folder).usage.states.values()]
        return [*Usage.model_validate_json((folder / "usage.json").read_bytes()).states.values()]
    return []
