"""The stored runs in `data/`, and exporting them in this process."""

import json
import shutil
from pathlib import Path

from atc.export.distillation import Lesson
from atc.export.exporter import export
from atc.export.limits import Limits
from atc.export.source import Source

ARCHIVES = Path(__file__).parent / "data"


def stored_run(version, folder):
    """1 has dialogues. The others have targets, parses, three moods and joined tags. Each has its `test.csv`."""
    shutil.unpack_archive(ARCHIVES / f"run-format-{version}.zip", folder)
    return folder


def with_every_member(run):
    """Give all its models weight in the stack."""
    manifest = json.loads((run / "run.json").read_bytes())
    count = len(manifest["members"])
    manifest["ensemble"]["blend"] = {"method": "mean", "weights": [[1 / count] * count] * len(manifest["heads"])}
    (run / "run.json").write_text(json.dumps(manifest), "utf-8")
    return run


def exported(run, out, student=None, *, limits=(), test=None, prune=True, plugins=(), **lesson):
    """The sheet of what it cost."""
    lesson = student and Lesson(student, **lesson)
    return export(Source(run, plugins, 1, "cpu"), out, Limits(*limits), lesson, test, lambda _: None, prune=prune)
