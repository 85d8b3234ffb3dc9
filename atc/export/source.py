"""The run that is being exported."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePath

import atc
from atc.deploy.members import Member
from atc.deploy.predictor import Predictor
from atc.ensemble.decisions import Judge
from atc.ensemble.stack import Ensemble
from atc.ensemble.trust import Trust
from atc.export import speed
from atc.export.contents import Contents
from atc.plugin.discovery import Plugin, discover
from atc.report.runs import Run
from atc.run.folder import RunFolder
from atc.run.manifest import FORMAT, Manifest, ModelRecord

_SAMPLE_ROWS = 16
# The card and the index's own lines.
_FIXED_BYTES = 10_000


class Source:
    def __init__(self, path: Path, plugins: Sequence[Plugin], workers: int | None, device: str) -> None:
        self.run = Run(path, plugins)
        self.run.folder.refuse_bundle()
        self.plugins, self.device = plugins, device
        self.predictor = Predictor(path, "stack", plugins, workers, device)
        self.manifest, self.heads = self.run.manifest, self.run.heads
        self.judge = Judge(self.run.metric(), self.manifest.recipe.get("class_biases", True))
        self.registry = discover(plugins)
        self.sample = speed.sample(self.run.corpus, _SAMPLE_ROWS)
        self._members = {member.name: member for member in self.predictor.members}
        self._contents: dict[str, Contents] = {}

    @cached_property
    def used(self) -> list[str]:
        """The members that have weight in the stack."""
        return [member.name for member in self.predictor.members]

    def can_open(self, record: ModelRecord) -> bool:
        return bool(record.setup and record.setup.plugin in self.registry.models)

    def opened(self, folder: RunFolder, record: ModelRecord) -> Member:
        return Member(folder, record, self.manifest, self.registry, self.device, self.predictor.kept)

    def member(self, name: str) -> Member:
        if name not in self._members:
            self._members[name] = self.opened(self.run.folder, self.manifest.record(name))
        return self._members[name]

    def contents(self, names: Iterable[str]) -> Contents:
        names = sorted(names)
        for name in set(names) - self._contents.keys():
            with self.predictor.computing():
                self._contents[name] = Contents.of(self.member(name), self.sample, self.predictor.threads)
        return Contents.joined(self._contents[name] for name in names)

    def size(self, names: Iterable[str]) -> int:
        """Of a bundle of these members; a little too much rather than too little."""
        return self.contents(names).size() + len(self.manifest.model_dump_json().encode()) + _FIXED_BYTES

    def bundled(self, records: Sequence[ModelRecord], ensemble: Ensemble, trust: Trust | None) -> Manifest:
        """The manifest of a bundle. Of the recipe it keeps only the tables' names, which no output may take."""
        data = self.manifest.recipe["data"]
        tables = {key: {"path": PurePath(data[key]["path"]).name} for key in ("train", "test") if data.get(key)}
        changes = {
            "format": FORMAT,
            "atc": atc.__version__,
            "recipe": {"data": tables},
            "models": [record.model_copy(update={"trials": []}) for record in records],
            "members": [record.name for record in records],
            "ensemble": ensemble,
            "trust": trust,
            "window_search": None,
            "test_corpus": None,
        }
        return self.manifest.model_copy(update=changes)
