"""What `run` and `fit` share."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from atc.cli.options import print_sheets

if TYPE_CHECKING:
    from atc.run.folder import RunFolder


def begin(cluster: str | None) -> float:
    """Let the workers' imports run beside this process's own, and return when it started."""
    from atc.run import clock, forks

    if not cluster:
        forks.worker_server()
    # So far the process has only imported modules, so its processor time is about its age.
    return clock.now() - time.process_time()


@contextmanager
def showing_the_result(folder: "RunFolder", *, advise: bool = False) -> Iterator[None]:
    """Print the leaderboard after a run, also after one that Ctrl-C cut short, and exit."""
    from atc.report.leaderboard import leaderboard_rows, leaderboard_sheet
    from atc.report.runs import Run
    from atc.report.summary import advice
    from atc.report.tuning_views import windows
    from atc.run.runner import Stopped

    stopped = False
    try:
        yield
    except Stopped:
        stopped = True
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
    run = Run(folder.path)
    searched = run.manifest.window_search and run.manifest.window_search.winner
    board = leaderboard_sheet(run, leaderboard_rows(run), brief=True)
    board.notes += advice(run) if advise and run.manifest.ensemble else []
    print_sheets([*(windows(run, None, None) if searched else []), board])
    submission = folder / "submission.csv"
    print(f"Saved in {folder.path}" + f"; test predictions in {submission}" * submission.exists(), file=sys.stderr)
    if stopped:
        print("Stopped. The same command resumes.", file=sys.stderr)
    raise typer.Exit(130 if stopped else int(run.manifest.failed))
