"""How a long job tells the progress display what it is doing."""

from collections.abc import Callable

listeners: list[Callable[[str, float], None]] = []


def report_progress(activity: str, share: float) -> None:
    """Show `activity` beside the model's name, with the `share` of it that is done, from 0 to 1."""
    for listener in listeners:
        listener(activity, share)
