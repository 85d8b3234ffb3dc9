"""Clear a run folder of what is damaged, so that the run makes it again."""

import json
from pathlib import Path

from atc.plugin.seals import discard, is_damaged

_SEALED = ("cache", "data", "features", "files", "fits", "results", "tests", "trials")


def repair(run: Path) -> list[str]:
    """Returns the names of the damaged parts."""
    folders = [path for kind in _SEALED for path in (run / kind).glob("[!.]*") if path.is_dir()]
    damaged = [*filter(is_damaged, folders)]
    # A feature may come out differently when it is fitted again, so what stands on it goes first.
    if states := [folder.name.encode() for folder in damaged if folder.parent.name == "features"]:
        for folder in (folder for folder in folders if folder not in damaged):
            records = (folder / name for name in ("fit.json", "usage.json") if (folder / name).exists())
            if any(state in record.read_bytes() for record in records for state in states):
                discard(folder)
    for folder in damaged:
        discard(folder)
    for file in (*run.glob("tuning/*.json"), *run.glob("plans/*.json")):
        try:
            json.loads(file.read_bytes())
        except ValueError:
            file.unlink()
            damaged.append(file)
    return [path.relative_to(run).as_posix() for path in damaged]
