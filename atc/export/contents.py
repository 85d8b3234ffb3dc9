"""What a model needs in a bundle: its folds, its fitted features, the files that it names, and its assets."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from atc.data.texts import Corpus
from atc.deploy.members import Member
from atc.plugin.assets import Asset
from atc.plugin.params import asset_folder, is_stored
from atc.plugin.seals import SEAL
from atc.plugin.source import neighbours
from atc.plugin.store import Usage
from atc.run import bundle
from atc.run.jobs import FitReport

# A file's line in the index.
_ENTRY_BYTES = 160


@dataclass
class Contents:
    """`copied` and `written` are keyed by their name in the bundle."""

    copied: dict[str, Path] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    assets: list[Asset] = field(default_factory=list)

    @classmethod
    def of(cls, member: Member, sample: Corpus, threads: int) -> Self:
        """Predicting `sample` shows which fitted features it reads. The others served training, and may hold text."""
        member.alone(sample, threads)
        own, record, root = cls(assets=member.assets), member.record, member.root
        states = {identity: member.report.usage.states[identity] for identity in member.states}
        places = [f"features/{Path(state).name}" for state in states.values()]
        for fit in record.fits:
            report = FitReport.read(root / "fits" / fit)
            bare = report.model_copy(update={"usage": Usage(states=states), "doubted": []})
            own.written[f"fits/{fit}/fit.json"] = bare.model_dump_json()
            for fold in report.folds:
                places.append(f"fits/{fit}/{fold}")
                # Archives and git drop an empty folder.
                own.written |= {} if bundle.files(root / places[-1]) else {f"{places[-1]}/empty": ""}
        for name, kept in member.kind.Params.file_fields().items():
            value = getattr(member.params, name)
            if kept and value not in [asset.name for asset in own.assets]:
                places += filter(is_stored, [member.params.model_dump(mode="json")[name]])
        if record.plugin_file and member.file:
            code = {record.plugin_file: member.file, **neighbours(member.file)}
            own.copied |= {f"plugins/{name}": file for name, file in code.items()}
        elif record.plugin_file:
            places.append(f"plugins/{record.plugin_file}")
        for place in places:
            names = [f"{place}/{name}" for name in bundle.files(root / place)] if (root / place).is_dir() else [place]
            own.copied |= {
                name: root / name for name in names if name not in (f"{place}/usage.json", f"{place}/{SEAL}")
            }
        return own

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """What several need, each thing once."""
        whole = cls()
        for part in parts:
            whole.copied |= part.copied
            whole.written |= part.written
            for asset in part.assets:
                if not any(other.covers(asset) for other in whole.assets):
                    whole.assets = [*(other for other in whole.assets if not asset.covers(other)), asset]
        return whole

    def size(self) -> int:
        sizes = [
            *(path.stat().st_size for path in self.copied.values()),
            *(len(t.encode()) for t in self.written.values()),
        ]
        return sum(sizes) + _ENTRY_BYTES * len(sizes) + sum(asset.size() for asset in self.assets)

    def write(self, folder: Path) -> None:
        for name in (*self.copied, *self.written):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, source in self.copied.items():
            shutil.copyfile(source, folder / name)
        for name, text in self.written.items():
            (folder / name).write_text(text, "utf-8")
        for asset in self.assets:
            (place := asset_folder(folder, asset.name)).mkdir(parents=True, exist_ok=True)
            asset.write(place)
