"""Write a bundle, open it as a user would, and state what it cost."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from atc.deploy.predictor import Predictor
from atc.errors import AtcError
from atc.export import speed
from atc.export.card import Line, cost_sheet, model_card
from atc.export.distillation import Distillation, Lesson
from atc.export.exam import Exam, find_exam
from atc.export.limits import Limits
from atc.export.onnx_graph import FOLDER
from atc.export.source import Source
from atc.export.stacking import Choice, check_against_run
from atc.plugin.state import PARTIAL, folder_bytes
from atc.report.sheet import Sheet
from atc.run import bundle
from atc.run.folder import MARKER


def check_destination(out: Path) -> None:
    if any((parent / MARKER).exists() or bundle.is_bundle(parent) for parent in out.resolve().parents):
        raise AtcError(f"{out} lies inside a run or a bundle. Choose a folder of its own.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise AtcError(f"{out} exists already. Choose a new folder, so that nothing is lost.")
    if os.path.ismount(out.resolve()):
        raise AtcError(f"The bundle cannot replace {out}, which is a mount point. Name a new folder inside it.")
    if out.resolve() == Path.cwd():
        raise AtcError("The bundle cannot replace the current folder. Name a new one.")


@contextmanager
def _staging(out: Path) -> Iterator[tuple[Path, Path]]:
    """A folder that becomes `out` once the block succeeds, and one for what is needed only meanwhile."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=out.parent, ignore_cleanup_errors=True) as place:
        (folder := Path(place, "bundle")).mkdir()
        yield folder, Path(place, "scratch")
        if out.exists():
            out.rmdir()
        folder.rename(out)


def _notes(source: Source, exam: Exam | None, stack: Line, own: Line) -> list[str]:
    sign, notes = source.judge.metric.sign, []
    pairs = {"out of fold": (stack.oof, own.oof), "on the test rows": (stack.test, own.test)}
    lost = [f"{sign * (a - b):z.4f} {where}" for where, (a, b) in pairs.items() if a is not None and b is not None]
    notes.append(f"Score given up: {' and '.join(lost)}.")
    if exam:
        repeats = f". Left out as repeats of training rows: {exam.repeats:,}" * bool(exam.repeats)
        notes.append(f"The {exam.size:,} test rows took no part in training either model{repeats}.")
    return [*notes, f"Times are this machine's, with {source.predictor.threads} of its cores."]


def export(
    source: Source,
    out: Path,
    limits: Limits,
    lesson: Lesson | None,
    test: Path | None,
    announce: Callable[[str], None],
    *,
    prune: bool = True,
) -> Sheet:
    """With a `lesson` the bundle holds a student, and else the run's own models."""
    check_destination(out)
    run = source.run
    with _staging(out.resolve()) as (folder, scratch):
        distillation = lesson and Distillation(source, lesson, scratch, announce)
        exam = find_exam(source, test, needs_text=bool(lesson))
        stack_oof: float | None = run.results.oof.score(source.judge.metric, "stack")
        if distillation:
            floor = distillation.write(folder, exam.corpus if exam else None)
            name, notes = distillation.kind.name, distillation.notes
            stack_oof, own_oof = floor[1:] if floor else (None, None)
            if floor:
                notes.append(
                    f"The stack has trained on every labelled row, so oof is that of a student taught by labels alone, "
                    f"on {floor[0]:,} rows held out from it. To score the student itself, give --test TABLE."
                )
        else:
            announce("Choosing the members")
            choice = Choice(source, limits)
            name, own_oof, notes = "bundle", choice.write(choice.team(prune=prune), folder), source.predictor.notices

        announce("Checking and timing the bundle")
        copy = Predictor(folder, "stack", source.plugins, source.predictor.threads, source.device)
        if not lesson:
            check_against_run(source, copy)
            left = [member for member in run.manifest.members if member not in copy.manifest.members]
            notes.append(
                f"Members: {', '.join(copy.manifest.members)}." + f" Left out: {', '.join(left)}." * bool(left)
            )
        size = folder_bytes(folder) - folder_bytes(folder / FOLDER)
        score = exam.score(copy, distilled=bool(lesson)) if exam else None
        own = Line(name, own_oof, score, speed.measure(copy, run.corpus), size)
        if not limits.allow(own.speed.latency, own.size):
            needs = limits.describe(own.speed.latency, own.size)
            if lesson:
                raise AtcError(f"{name} takes {needs}, which is over the limit. Make it smaller with --set.")
            notes.append(f"Timed once more, the bundle took {needs}, which is over the limit. Is the machine busy?")
        timing = speed.measure(source.predictor, run.corpus)
        stack = Line("stack", stack_oof, exam.stack_score if exam else None, timing, source.size(source.used))
        costs = cost_sheet(run.manifest, [stack, own], [*notes, *_notes(source, exam, stack, own)])
        (folder / bundle.CARD).write_text(model_card(source, copy.manifest, costs), "utf-8")
        # Windows cannot rename a folder while its files are mapped.
        del copy
    return costs
