"""A run as one HTML file that needs no network and runs no script."""

from collections.abc import Callable, Sequence
from html import escape

import numpy as np

from atc.deploy.explanation import explain, own_account
from atc.deploy.predictor import Predictor
from atc.ensemble.metrics import Scores
from atc.errors import AtcError
from atc.plugin.discovery import discover
from atc.report import explanations, views
from atc.report.leaderboard import leaderboard_rows, leaderboard_sheet
from atc.report.runs import NothingToShow, Run
from atc.report.sheet import Sheet, number, printable, shade_colour

_ERRORS = 30
_EXPLAINED_AT = (0.3, 0.45, 0.6)
_BINS = 10
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 64rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dbe3 }
section { display: flex; flex-wrap: wrap; gap: 1.2rem 2.5rem }
figure { margin: 0; max-width: 100%; overflow-x: auto }
figcaption { font-weight: 600; margin-bottom: .3rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .65rem; text-align: right; white-space: pre; border-bottom: 1px solid #e6eaef }
.text { text-align: left; white-space: normal; overflow-wrap: break-word; max-width: 34rem }
.bold { font-weight: 700 }
figure p { margin: .3rem 0; color: #56616f; font-size: 13px; max-width: 46rem }
.words { flex: 1 1 100% }
details p { color: inherit; font-size: 15px; max-width: none; margin-left: 1.1rem; overflow-wrap: anywhere }
summary { cursor: pointer }
svg { font-size: 12px; max-width: 100% }
"""


def _text(text: str) -> str:
    return escape(printable(text))


def _table(sheet: Sheet) -> str:
    def cell(tag: str, row: int, column: int, text: str) -> str:
        kind = ' class="text"' * (column < sheet.text_columns)
        shade = sheet.shades.get((row, column))
        colour = "" if shade is None else f' style="background: rgb{shade_colour(float(shade))}"'
        return f"<{tag}{kind}{colour}>{_text(text)}</{tag}>"

    lines = ["<tr>" + "".join(cell("th", -1, *pair) for pair in enumerate(sheet.columns)) + "</tr>"]
    for row, cells in enumerate(sheet.rows):
        opening = '<tr class="bold">' if row in sheet.bold_rows else "<tr>"
        lines.append(opening + "".join(cell("td", row, *pair) for pair in enumerate(cells)) + "</tr>")
    notes = "".join(f"<p>{_text(note)}</p>" for note in sheet.notes)
    return f"<figure><figcaption>{_text(sheet.title)}</figcaption><table>{''.join(lines)}</table>{notes}</figure>"


def _chart(title: str, axes: tuple[str, str], xs: Scores, ys: Scores, guide: Sequence[tuple[float, float]]) -> str:
    """A line over x from 0 to 1, with a dashed guide line."""
    low, high = min(ys.min(), *(y for _, y in guide)), max(ys.max(), *(y for _, y in guide))

    def at(x: float, y: float) -> tuple[float, float]:
        return round(58 + 350 * x, 1), round(222 - 210 * (y - low) / (high - low or 1), 1)

    def line(points: Sequence[tuple[float, float]], style: str) -> str:
        path = " ".join("{},{}".format(*at(float(x), float(y))) for x, y in points)
        return f'<polyline fill="none" points="{path}" {style}/>'

    parts = []
    for share in np.linspace(0, 1, 6).tolist():
        level = float(low + share * (high - low))
        parts += [
            line([(0, level), (1, level)], 'stroke="#e6eaef"'),
            f'<text x="52" y="{at(0, level)[1] + 4}" text-anchor="end">{level:.2f}</text>',
            f'<text x="{at(share, low)[0]}" y="240" text-anchor="middle">{share:.1f}</text>',
        ]
    parts += [
        line(guide, 'stroke="#8893a1" stroke-dasharray="4"'),
        line([*zip(xs, ys, strict=True)], 'stroke="#1f6fc4" stroke-width="2"'),
        *(
            '<circle cx="{}" cy="{}" r="3" fill="#1f6fc4"/>'.format(*at(float(x), float(y)))
            for x, y in zip(xs, ys, strict=True)
            if len(xs) <= _BINS
        ),
        f'<text x="233" y="258" text-anchor="middle">{_text(axes[0])}</text>',
        f'<text transform="translate(12 117) rotate(-90)" text-anchor="middle">{_text(axes[1])}</text>',
    ]
    drawing = f'<svg width="430" viewBox="0 0 430 265" role="img" aria-label="{_text(title)}">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{_text(title)}</figcaption>{drawing}</figure>"


def _threshold_charts(run: Run) -> list[str]:
    charts = [*map(_table, views.label_thresholds(run, "stack"))]
    picked = run.manifest.record(run.model("stack")).scores
    for index, head in enumerate(run.heads):
        if head.size == 2 and not head.column and picked:
            metric = views.curve_metric(run, None)
            cuts, scores, _ = views.curve(run, "stack", index, metric)
            threshold = picked.thresholds[index]
            guide = [(threshold, scores.min()), (threshold, scores.max())]
            charts.append(
                _chart(f"{head.name}: threshold {threshold:.3f}", ("threshold", metric.name), cuts, scores, guide)
            )
    return charts


def _calibration_charts(run: Run) -> list[str]:
    """One for each label column. The labels that a column joins are pooled."""
    oof, blocks, charts = run.results.oof, run.heads.blocks, []
    for column, own in run.heads.columns.items():
        head, known = run.heads[own[0]], oof.truth.labels[:, own[0]] >= 0
        proba = np.concatenate([oof.proba[run.model("stack")][known, blocks[n]] for n in own])
        labels = oof.truth.labels[known][:, own].T.ravel()
        if not len(labels):
            continue
        asked = np.ones_like(labels) if head.size == 2 else proba.argmax(1)
        claimed = proba[np.arange(len(labels)), asked]
        if head.column:
            # Nearly all labels are absent from a row, so tenths of the cells would all lie near zero.
            tenths = (claimed * _BINS).astype(int).clip(max=_BINS - 1)
            bins, parted, what = [tenths == n for n in np.unique(tenths)], "probability", "a label"
        else:
            bins, parted = [*np.array_split(np.argsort(claimed), min(_BINS, len(labels)))], "rows"
            what = f'"{head.classes[1]}"' if head.size == 2 else "the likeliest class"
        xs, ys = (np.array([values[rows].mean() for rows in bins]) for values in (claimed, labels == asked))
        axes = (f"probability of {what}", "share that had it")
        charts.append(_chart(f"{column}: in tenths of the {parted}", axes, xs, ys, [(0, 0), (1, 1)]))
    return charts


def _worst_errors(run: Run) -> list[str]:
    oof = run.results.oof
    labels, predicted = oof.truth.labels, oof.predicted[run.model("stack")]
    rows, heads = np.nonzero((labels >= 0) & (labels != predicted))
    given = run.heads.chosen(oof.proba["stack"], labels.clip(0))[rows, heads]
    key, keys = ("id", oof.ids) if run.manifest.columns.id else ("row", [*map(str, run.row_numbers)])
    lines = []
    for error in np.argsort(given)[:_ERRORS]:
        row, head = rows[error], run.heads[heads[error]]
        names = [head.classes[column[row, heads[error]]] or f"not {head.classes[1]}" for column in (labels, predicted)]
        text = run.text(run.corpus_rows[row], 300)
        about = text.rsplit(" | ", 1) if run.corpus.target else [text]
        lines.append([keys[row], *about, head.column or head.name, *names, number(given[error])])
    columns = [
        key,
        "text",
        *["target"] * bool(run.corpus.target),
        "column",
        "label",
        "predicted",
        "label's probability",
    ]
    sheet = Sheet("The stack's most confident mistakes, out of fold", columns, lines, text_columns=len(columns) - 1)
    return [_table(sheet)] if lines else []


def _explainer(run: Run, row: int) -> Predictor:
    """The best model that accounts for itself. Failing that, hiding words from one is quicker than from the stack."""
    ranked = [row["model"] for row in leaderboard_rows(run)]
    setups = {name: run.manifest.record(name).setup for name in ranked if name in run.manifest.members}
    known = discover(run.plugins, {setup.plugin for setup in setups.values() if setup}).models
    able = [name for name, s in setups.items() if s and s.plugin in known and known[s.plugin].defines("explain")]
    for name in able:
        if own_account(predictor := Predictor(run.folder.path, name, run.plugins), run.corpus.select([row])):
            return predictor
    return Predictor(run.folder.path, able[0] if able else "stack", run.plugins)


def _explanations(run: Run) -> list[str]:
    # Texts of middling length are typical, and quick to explain and to read.
    rows = sorted(run.corpus_rows.tolist(), key=lambda row: len(run.corpus.text[row]))
    shown = [rows[int(len(rows) * share)] for share in _EXPLAINED_AT]
    predictor, figures = _explainer(run, shown[-1]), []
    for row in shown:
        found = explain(predictor, run.corpus.select([row]))
        parts = list[str]()
        for head in explanations.shown_heads(run.heads, found):
            words = "".join(
                f'<span style="background: rgb{shade}">{_text(part)}</span>'
                if (shade := explanations.colour(weight))
                else _text(part)
                for part, weight in found.shaded(head)
            )
            strongest = " | ".join(word for word, _ in found.words(head))
            summary = f"<b>{_text(explanations.title(run.heads, found, head))}</b> {_text(strongest)}"
            parts.append(f"<details{' open' * (len(parts) < 2)}><summary>{summary}</summary><p>{words}</p></details>")
        what = "turn, without its dialogue" if run.corpus.dialogue else "row"
        if run.corpus.target:
            what += f' with the target "{run.corpus.text[row][slice(*run.corpus.target[row])]}"'
        caption = _text(f"A training {what}, as {predictor.model} reads it")
        note = _text(f"{explanations.method_note(found)} {explanations.legend(found)}")
        figures.append(
            f'<figure class="words"><figcaption>{caption}</figcaption>{"".join(parts)}<p>{note}</p></figure>'
        )
    return figures


def report_page(run: Run) -> str:
    def tables(view: str) -> Callable[[Run], list[str]]:
        return lambda run: [*map(_table, views.VIEWS[view](run, None, None))]

    leaderboard = _table(leaderboard_sheet(run, leaderboard_rows(run)))
    sections: dict[str, Callable[[Run], list[str]]] = {
        "Leaderboard": lambda _: [leaderboard],
        "Windows": tables("windows"),
        "Thresholds": _threshold_charts,
        "Calibration": _calibration_charts,
        "Confusions": tables("confusion"),
        "Abstention": tables("abstention"),
        "Worst errors": _worst_errors,
        "Keywords": tables("keywords"),
        "Explanations": _explanations,
    }
    body = ""
    for title, build in sections.items():
        try:
            figures = "".join(build(run))
        except NothingToShow:
            continue
        except AtcError as reason:
            figures = f"<p>{_text(str(reason))}</p>"
        body += f"<h2>{title}</h2>\n<section>{figures}</section>\n" if figures else ""
    name = _text(run.manifest.name)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>atc: {name}</title><style>{_STYLE}</style></head>\n<body><h1>{name}</h1>\n{body}</body></html>\n"
    )
