"""Progress on standard error: live bars in a terminal, and plain lines elsewhere."""

from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from atc.report.sheet import printable, printable_lines
from atc.run.status import Status

_LINE_SECONDS = 20


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def _times(status: Status) -> str:
    remaining = f", about {_clock(status.remaining)} remaining" if status.remaining and status.remaining >= 1 else ""
    return f"{_clock(status.elapsed)} elapsed{remaining}"


def status_view(status: Status) -> RenderableType:
    table = Table.grid(Column(no_wrap=True), Column(), Column(no_wrap=True), padding=(0, 2))
    for activity in status.activities:
        doing = ", ".join(filter(None, (activity.stage, activity.detail)))
        table.add_row(Text(printable(activity.name)), ProgressBar(1, activity.share, width=14), Text(printable(doing)))
    return Group(table, Text(_times(status), "dim"))


class Progress:
    """A `Watcher` for the command line."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, soft_wrap=True, quiet=quiet)
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._last_line = 0.0
        self._announced: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        self._console.print(Text(printable_lines(text)))

    def show(self, status: Status) -> None:
        if self._console.is_interactive:
            self._live.start()
            # Ctrl-Z would leave the shell without it.
            self._console.show_cursor()
            self._live.update(status_view(status), refresh=True)
            return
        active = [activity for activity in status.activities if not activity.finished]
        downloads = {a.detail.rpartition(" ")[0] for a in active if a.detail.startswith("downloading")}
        if active and (status.elapsed - self._last_line >= _LINE_SECONDS or downloads - self._announced):
            self._last_line = status.elapsed
            self._announced |= downloads
            doing = "; ".join(f"{a.name} {a.stage}" + f" ({a.detail})" * bool(a.detail) for a in active)
            self.note(f"{_times(status)}: {doing}")
