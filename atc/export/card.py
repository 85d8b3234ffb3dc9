"""What an export cost, as a table, and the model card that a bundle carries."""

from typing import NamedTuple

from atc.export.limits import megabytes, milliseconds
from atc.export.source import Source
from atc.export.speed import Speed
from atc.report.sheet import Figure, Sheet, number, shortened
from atc.run import bundle
from atc.run.manifest import Manifest

_MOST_CLASSES = 100
_FEW_ROWS = 20
_COLUMNS = ["model", "oof", "test", "ms a row", "rows/s", "MB"]


class Line(NamedTuple):
    model: str
    oof: float | None
    test: float | None
    speed: Speed
    size: int


def cost_sheet(manifest: Manifest, lines: list[Line], notes: list[str]) -> Sheet:
    rows = [
        [
            line.model,
            number(line.oof, ".4f"),
            number(line.test, ".4f"),
            Figure(1000 * line.speed.latency, milliseconds(line.speed.latency)),
            number(line.speed.rows_per_second, ",.0f"),
            Figure(line.size / 1e6, megabytes(line.size)),
        ]
        for line in lines
    ]
    data = [
        {"model": model, "oof": oof, "test": test, **speed._asdict(), "bytes": size}
        for model, oof, test, speed, size in lines
    ]
    shown = [column for column in range(len(_COLUMNS)) if any(row[column] for row in rows)]
    cells = [[row[column] for column in shown] for row in (_COLUMNS, *rows)]
    return Sheet(f"{manifest.name}: {manifest.metric}", cells[0], cells[1:], notes, data=data)


def _data(source: Source) -> tuple[Sheet, list[str]]:
    """A table of the classes, and the limits that the data shows."""
    run, manifest = source.run, source.manifest
    counts = [
        (head.column or head.name, name, int((column == index).sum()))
        for head, column in zip(run.heads, run.training["labels"].T, strict=True)
        for index, name in enumerate(head.classes)
        if name or not head.column
    ]
    largest = sorted(counts, key=lambda count: -count[2])[:_MOST_CLASSES]
    rows = [[shortened(column, 60), shortened(name, 60), f"{count:,}"] for column, name, count in largest]
    lengths = sorted(map(len, run.corpus.text))
    dialogues = f" in {len(set(run.corpus.dialogue)):,} dialogues" if run.corpus.dialogue else ""
    notes = [
        f"{manifest.rows:,} labelled rows{dialogues}, language {manifest.language}. Half the texts have up to "
        f"{lengths[len(lengths) // 2]:,} characters, and the longest has {lengths[-1]:,}.",
        f"New rows need the columns: {', '.join(manifest.columns.inputs)}.",
        *[f"{len(counts) - len(rows):,} smaller classes are not listed."] * (len(counts) > len(rows)),
        *filter(None, [manifest.note]),
    ]
    rare = sum(count < _FEW_ROWS for *_, count in counts)
    limits = [f"Classes with under {_FEW_ROWS} training rows, whose predictions are least sure: {rare:,}."] * (rare > 0)
    return Sheet("", ["column", "class", "rows"], rows, notes, text_columns=2), limits


def model_card(source: Source, manifest: Manifest, costs: Sheet) -> str:
    data, limits = _data(source)
    assert manifest.ensemble
    members = [
        [record.name, record.setup.plugin, str(record.setup.params.get("encoder") or ""), f"{share:.2f}"]
        for record, share in zip(manifest.models, manifest.ensemble.blend.shares, strict=True)
        if record.setup
    ]
    files = sorted({record.plugin_file for record in manifest.models if record.plugin_file})
    needs = [f"It needs --plugin with plugins/{file}, which is code: read it before you run it." for file in files]
    limits += [
        "The scores hold for text like the training table's. On other sources, languages or times, measure again.",
        "Every row gets one of the training classes, also where none applies.",
        "It holds no copy of the training table, but its vocabulary and weights come from it and can give words away.",
        "A pretrained encoder keeps its own licence.",
        *["It cannot abstain at a precision."] * (manifest.trust is None),
    ]
    sections = {
        "Use": "```\natc predict BUNDLE new.csv -o predicted.csv\n```\n\n"
        '```python\nimport atc\n\nmodel = atc.load("BUNDLE")\n```\n',
        "Scores and cost": costs.markdown(),
        "Models": Sheet("", ["model", "plugin", "encoder", "weight"], members, needs, text_columns=3).markdown(),
        "Training data": data.markdown(),
        "Limits": "".join(f"- {limit}\n" for limit in limits),
    }
    title = f"# Model card\n\nA text classifier, exported by atc {manifest.atc} in bundle format {bundle.FORMAT}.\n"
    return title + "".join(f"\n## {name}\n\n{text}" for name, text in sections.items())
