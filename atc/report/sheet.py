"""One table, written for a terminal, as Markdown or as CSV. Whatever is in a cell stays text."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from atc.data.output import to_csv

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Only between two letters or digits is an underscore sure to be plain.
_MARKUP = re.compile(r"[\\`*|<>\[\]&~]|(?<![^\W_])_|_(?![^\W_])")
# It ends just before the mark that would make a heading, a list or a rule of a paragraph.
_BLOCK = re.compile(r"^\d+(?=[.)](\s|$))|^(?=(#+|[-+])(\s|$)|[- ]+$)")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


class Figure(str):
    """A value as it is shown, which still knows what it is for JSON and CSV."""

    value: Any

    def __new__(cls, value: Any, text: str) -> Self:
        figure = super().__new__(cls, text)
        figure.value = value.item() if hasattr(value, "item") else value
        return figure


def number(value: float | None, spec: str = ".3f") -> Figure:
    return Figure(value, "" if value is None else format(value, spec))


def shown(value: Any) -> Figure:
    return Figure(
        value, f"{value:.3g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
    )


@dataclass
class Sheet:
    """The first `text_columns` are aligned left. `shades` colours cells by `(row, column)`, from 0 to 1."""

    title: str
    columns: list[str]
    rows: Sequence[Sequence[str]]
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1
    bold_rows: Sequence[int] = ()
    shades: dict[tuple[int, int], float] = field(default_factory=dict)
    data: list[dict[str, Any]] | None = None
    """What JSON and CSV hold, if not the rows."""

    def print(self, console: Console) -> None:
        """A table too wide for the screen continues below, with its first column repeated."""
        if self.title:
            console.print(Text(printable(self.title), "bold"))
        cells = [[*map(printable, row)] for row in (self.columns, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        others = sum(width + 1 for width in widths[1:])
        widths[0] = min(widths[0], max(console.width // 2, console.width - others))
        # Text may wrap; numbers may not.
        least = [min(width, 12) if 0 < column < self.text_columns else width for column, width in enumerate(widths)]
        gap = 1 if sum(least) + len(least) - 1 <= console.width < sum(least) + 2 * len(least) - 2 else 2
        panels = [[0]]
        for column in range(1, len(widths)):
            if len(panels[-1]) > 1 and sum(least[c] + gap for c in panels[-1]) + least[column] > console.width:
                panels.append([0])
            panels[-1].append(column)
        for panel in panels if self.rows else ():
            if panel is not panels[0]:
                console.print()
            console.print(self._table(cells, panel, widths[0], gap))
        for note in self.notes:
            console.print(Text(printable(note)))

    def _table(self, cells: list[list[str]], panel: list[int], first_width: int, gap: int) -> Table:
        headers = [
            Column(
                Text(cells[0][column]),
                justify="left" if column < self.text_columns else "right",
                overflow="fold",
                no_wrap=column >= self.text_columns,
                width=None if column else first_width,
            )
            for column in panel
        ]
        table = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, gap - 1))
        for number, row in enumerate(cells[1:]):
            texts = (Text(row[column], self._shade(number, column)) for column in panel)
            table.add_row(*texts, style="bold" if number in self.bold_rows else None)
        return table

    def _shade(self, row: int, column: int) -> str:
        if (row, column) not in self.shades:
            return ""
        return "black on rgb({},{},{})".format(*shade_colour(self.shades[row, column]))

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return _MARKUP.sub(r"\\\g<0>", printable(text))

        rule = ["---" if column < self.text_columns else "--:" for column in range(len(self.columns))]
        lines = [[*map(escaped, self.columns)], rule, *([*map(escaped, row)] for row in self.rows)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        title = self.title and f"**{escaped(self.title)}**"
        notes = (_BLOCK.sub(r"\g<0>\\", escaped(note).strip()) for note in self.notes)
        return "\n\n".join(filter(None, (title, table, *notes))) + "\n"

    def records(self) -> list[dict[str, Any]]:
        values = ([cell.value if isinstance(cell, Figure) else cell for cell in row] for row in self.rows)
        return self.data or [dict(zip(self.columns, row, strict=True)) for row in values]


def records_csv(records: Sequence[dict[str, Any]]) -> str:
    """One table with every key as a column, at full precision."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    rows = (["" if record.get(key) is None else str(record[key]) for key in columns] for record in records)
    return to_csv([*map(printable, row)] for row in (columns, *rows))


def shade_colour(share: float) -> tuple[int, ...]:
    """From near white to a blue on which black text is still legible."""
    return tuple(round(light + (dark - light) * share) for light, dark in ((244, 74), (247, 152), (252, 222)))
