"""Teach one small student the stack's out-of-fold probabilities."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atc.data.duplicates import contents
from atc.data.heads import Probabilities
from atc.data.texts import Corpus, Rows, Texts, Window
from atc.deploy.members import cause_of
from atc.ensemble.blend import Blend
from atc.ensemble.decisions import Rule
from atc.ensemble.stack import INNER_FOLDS, Ensemble
from atc.errors import AtcError, suggest
from atc.export.contents import Contents
from atc.export.onnx_graph import FOLDER, require_onnx, write_onnx
from atc.export.source import Source
from atc.export.speed import sample
from atc.plugin.model import checked_predict
from atc.plugin.settling import settled_params
from atc.plugin.source import digest
from atc.plugin.store import FeatureStore
from atc.plugin.student import Student, certain
from atc.recipe.schema import MAX_WINDOW
from atc.run import bundle
from atc.run.files import keep_file, stored_name
from atc.run.folder import RunFolder
from atc.run.jobs import FitReport
from atc.run.manifest import ModelRecord, Setup

# What a row's own label counts for beside the teacher, so that the student does not learn the teacher's errors whole.
LABEL_SHARE = 0.4
_PARTS = 5
_ENOUGH_HELD_ROWS = 20_000
_ONNX_ROWS = 256


@dataclass(frozen=True)
class Lesson:
    """`settings` are the student's parameters, and `before` and `after`."""

    student: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    unlabelled: Sequence[Path] = ()
    onnx: bool = False


class Distillation:
    """Everything that can be refused is refused here, before any training. `scratch` is laid out as a run."""

    def __init__(self, source: Source, lesson: Lesson, scratch: Path, announce: Callable[[str], None]) -> None:
        self._source, self._lesson, self._scratch, self._announce = source, lesson, scratch.resolve(), announce
        students = {name: kind for name, kind in source.registry.models.items() if issubclass(kind, Student)}
        if not (kind := students.get(lesson.student.lower()) or students.get(f"{lesson.student.lower()}_student")):
            choices = suggest(lesson.student, [name.removesuffix("_student") for name in students], "Students")
            raise AtcError(f'There is no student "{lesson.student}".\n{choices}')
        self.kind = kind
        if lesson.onnx:
            require_onnx(kind)
        settings = dict(lesson.settings)
        self._window = self._chosen_window(settings)
        for name in kind.Params.file_fields():
            if isinstance(value := settings.get(name), str) and value and (path := Path(value).expanduser()).exists():
                settings[name] = stored_name(path)
                keep_file(path, self._scratch / settings[name])
        self._params = settled_params(kind, settings, source.manifest.language, self._scratch)
        self._unlabelled = [source.predictor.read(path).corpus for path in lesson.unlabelled]
        self.notes: list[str] = []

    def _chosen_window(self, settings: dict[str, Any]) -> Window:
        manifest, sides = self._source.manifest, []
        for side, default in zip(Window._fields, self.kind.window, strict=True):
            most = MAX_WINDOW if manifest.columns.dialogue else 0
            if side == "after" and manifest.context.max_after is not None:
                most = min(most, manifest.context.max_after)
            usual = 0 if manifest.context.form == "alone" else max(getattr(manifest.context, side).extremes)
            turns = settings.pop(side, min(default, usual, most))
            if type(turns) is not int or not 0 <= turns <= most:
                raise AtcError(f"{side} is {turns}, but this run allows a whole number of turns from 0 to {most}.")
            sides.append(turns)
        return Window(*sides)

    def _labels(self) -> Probabilities:
        """For every row of the training corpus."""
        run = self._source.run
        labels = np.zeros((len(run.corpus), run.heads.width), np.float32)
        labels[run.training["rows"]] = certain(run.heads, run.training["labels"])
        return labels

    def _targets(self) -> Probabilities:
        run, labels = self._source.run, self._labels()
        rows, taught = run.corpus_rows, run.results.oof.proba["stack"]
        targets = np.empty_like(labels)
        for block in run.heads.blocks:
            own = labels[:, block]
            # After a single split most rows have no out-of-fold prediction. They get the mean one of their class.
            typical = own[rows].T @ taught[:, block] + np.eye(own.shape[1], dtype=np.float32)
            teacher = own @ (typical / typical.sum(1, keepdims=True))
            teacher[rows] = taught[:, block]
            targets[:, block] = teacher + LABEL_SHARE * (own - teacher * own.sum(1, keepdims=True))
        return targets

    def _material(self, examined: Corpus | None) -> tuple[Corpus, Probabilities]:
        """The training rows and the new ones among the unlabelled, with what to learn of each."""
        corpus, targets = self._source.run.corpus, [self._targets()]
        for path, more in zip(self._lesson.unlabelled, self._unlabelled, strict=True):
            # On a text that it trained on the teacher only recites, and a test text must stay unseen.
            seen = {*contents(corpus), *(contents(examined) if examined else ())}
            new = [row for row, content in enumerate(contents(more)) if content not in seen]
            known = f"; {len(more) - len(new):,} more repeat other rows" * (len(new) < len(more))
            self.notes.append(f"The student also learned from {len(new):,} unlabelled rows of {path.name}{known}.")
            if new:
                self._announce(f"The stack predicts {len(new):,} rows of {path.name}")
                targets.append(self._source.predictor.predict(more.select(new)).proba)
                corpus = corpus.extended(more.select(new))
        return corpus, np.concatenate(targets)

    def _texts(self, corpus: Corpus, *, flat: bool) -> tuple[FeatureStore, Texts]:
        source, window = self._source, self._window
        store = FeatureStore(self._scratch / "features", self._scratch / "cache", corpus.digest, corpus)
        if flat:
            corpus, window = store.texts(corpus, window).rendered("pair"), Window()
            store.origin, store.train = corpus.digest, corpus
        store.threads, store.device = source.predictor.threads, source.device
        return store, store.texts(corpus, window)

    def _taught(self, texts: Texts, targets: Probabilities, without: Rows | Sequence[int] = ()) -> Student:
        chosen = np.setdiff1d(np.flatnonzero(targets.any(1)), without)
        student = self.kind(self._params, self._source.heads, 0, self._source.device)
        try:
            student.teach(texts[chosen], targets[chosen])
        except Exception as error:
            raise AtcError(f"{self.kind.name} cannot be trained: {cause_of(error)}") from None
        return student

    def _rehearsed(self, texts: Texts, targets: Probabilities, purpose: str) -> tuple[NDArray[np.bool_], Probabilities]:
        """Which out-of-fold rows were held out in turn, and what a student taught on the others predicts for them."""
        run = self._source.run
        parts, held = run.results.oof.folds % _PARTS, np.zeros(len(run.corpus_rows), bool)
        proba = np.empty((len(held), run.heads.width), np.float32)
        for part in np.unique(parts)[: self.kind.rehearsals]:
            if held.sum() < _ENOUGH_HELD_ROWS:
                self._announce(f"{self.kind.name} trains without part {part + 1} of the rows, {purpose}")
                rows = run.corpus_rows[parts == part]
                proba[parts == part] = checked_predict(self._taught(texts, targets, rows), texts[rows])
                held |= parts == part
        return held, proba[held]

    def _rule(self, texts: Texts, targets: Probabilities) -> Rule:
        judge, oof = self._source.judge, self._source.run.results.oof
        heads = oof.truth.heads
        # The likeliest class is the best answer for accuracy, and the teacher's probabilities are calibrated.
        if judge.metric.name == "accuracy" or not judge.has_choice(heads):
            teachers = judge.pick(oof.truth, oof.proba["stack"], rough=True)
            return Rule.neutral(heads).model_copy(update={"never_empty": teachers.never_empty})
        held, proba = self._rehearsed(texts, targets, "to choose thresholds")
        return judge.pick(oof.truth[held], proba)

    def _floor(self, texts: Texts) -> tuple[int, float, float]:
        """Held-out training rows: how many, the stack's score, and that of a student that no teacher told of them.

        The teacher's probabilities for the other rows come from models that trained on these, and give them away.
        """
        judge, oof = self._source.judge, self._source.run.results.oof
        labels = self._labels()
        held, proba = self._rehearsed(texts[: len(labels)], labels, "and without its teacher, for a score")
        truth = oof.truth[held]
        predicted = judge.cross_fitted(truth, proba, np.unique(oof.groups[held], return_inverse=True)[1] % INNER_FOLDS)
        ours = judge.metric.score(truth, oof.proba["stack"][held], oof.predicted["stack"][held])
        return int(held.sum()), ours, judge.metric.score(truth, proba, predicted)

    def write(self, folder: Path, examined: Corpus | None) -> tuple[int, float, float] | None:
        """`examined` are the test rows. Without any, it returns `_floor`."""
        source, kind = self._source, self.kind
        corpus, targets = self._material(examined)
        # A graph reads one sequence a row, so speaker and context are written into the text.
        flat = self._lesson.onnx and bool(corpus.dialogue or corpus.speaker)
        store, texts = self._texts(corpus, flat=flat)
        kind.fetch(self._params)
        floor = None if examined else self._floor(texts)
        rule = self._rule(texts, targets)
        self._announce(f"{kind.name} trains on {int(targets.any(1).sum()):,} rows")
        started = time.perf_counter()
        student = self._taught(texts, targets)
        checked_predict(student, texts[:1])

        params = self._params.model_dump(mode="json")
        setup = Setup(plugin=kind.name, params=params, form="pair" if flat else "blocks", window=self._window)
        record = ModelRecord(name=kind.name, setup=setup, fits=[f"{kind.name}-{digest(setup, targets)}"])
        (fit := self._scratch / "fits" / record.fits[0] / "0").mkdir(parents=True)
        student.save(fit)
        seconds = time.perf_counter() - started
        report = FitReport(folds=[0], seconds=seconds, seconds_a_row=0, origin=store.origin, usage=store.usage)
        (fit.parent / "fit.json").write_text(report.model_dump_json(), "utf-8")
        if file := source.registry.files.get(kind.name):
            record.plugin_file = file.name
        member = source.opened(RunFolder(self._scratch), record)
        Contents.of(member, source.sample, source.predictor.threads).write(folder)
        ensemble = Ensemble(blend=Blend.plain("single", source.heads, np.ones(1)), **dict(rule))
        bundle.seal(folder, source.bundled([record], ensemble, None))
        if self._lesson.onnx:
            self._announce("Writing the ONNX graph")
            checked = member.texts(sample(source.run.corpus, _ONNX_ROWS), {}, source.predictor.threads)
            self.notes.append(write_onnx(student, rule, checked, folder / FOLDER))
        return floor
