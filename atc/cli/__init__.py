"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import errno
import io
import sys
from typing import Annotated

import typer

import atc
from atc.cli import (
    audit,
    cache,
    evaluate,
    explain,
    export,
    fit,
    init,
    leaderboard,
    models,
    plugin,
    predict,
    probabilities,
    report,
    run,
    serve,
)
from atc.errors import AtcError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    fit.fit,
    run.run,
    init.init,
    leaderboard.leaderboard,
    report.report,
    audit.audit,
    explain.explain,
    predict.predict,
    serve.serve,
    evaluate.evaluate,
    export.export,
    probabilities.probabilities,
    models.models,
    cache.cache,
):
    app.command()(command)
app.add_typer(plugin.app, name="plugin")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"atc {atc.__version__}")
        raise typer.Exit


@app.callback()
def _atc(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """AutoML for text classification: ten folds, tuning and stacking from one command."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(prog_name="atc")
    except (AtcError, OSError) as error:
        from atc.report.sheet import printable_lines

        message = str(error)
        if isinstance(error, OSError):
            if error.strerror:
                message = f"{error.filename}: " * bool(error.filename) + f"{error.strerror}."
            if error.errno == errno.ENOSPC:
                message += " Free some (see `atc cache RUN`); then give the same command again. A run resumes."
        print(printable_lines(message), file=sys.stderr)
        sys.exit(2)
