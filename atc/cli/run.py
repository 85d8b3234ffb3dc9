import sys
from pathlib import Path
from typing import Annotated

import typer

from atc.cli.options import Device, Workers, print_sheets


def run(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help="A YAML recipe.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder; else runs/<name>.")] = None,
    data_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Look for the tables here first.")] = None,
    models: Annotated[str | None, typer.Option(metavar="A,B", help="Train these models only.")] = None,
    plugin: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Add a plugin file's models.")] = None,
    time_budget: Annotated[str | None, typer.Option(metavar="10m", help="Plan to take no longer.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Replace a recipe key: tuning.trials=0.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replace the recipe's seed.")] = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Train, tune and stack a recipe's models. The same command again resumes."""
    from atc.recipe.load import load_recipe
    from atc.report.leaderboard import leaderboard_rows, leaderboard_sheet
    from atc.report.progress import Progress
    from atc.report.runs import Run
    from atc.report.tuning_views import windows
    from atc.run.folder import RunFolder
    from atc.run.runner import Options, run_recipe

    shortcuts = [f"{key}={value}" for key, value in (("seed", seed), ("time_budget", time_budget)) if value is not None]
    loaded = load_recipe(recipe, [*(settings or ()), *shortcuts])
    folder = RunFolder(out or Path("runs", loaded.name))
    names = None if models is None else [name.strip() for name in models.split(",") if name.strip()]
    try:
        with Progress() as progress:
            manifest = run_recipe(loaded, folder, Options(data_dir, names, plugin or (), workers, device), progress)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
    finished = Run(folder.path)
    searched = manifest.window_search and manifest.window_search.winner
    heat_maps = windows(finished, None, None) if searched else []
    print_sheets([*heat_maps, leaderboard_sheet(finished, leaderboard_rows(finished), brief=True)])
    submission = folder / "submission.csv"
    print(f"Saved in {folder.path}" + f"; test predictions in {submission}" * submission.exists(), file=sys.stderr)
    raise typer.Exit(int(manifest.failed))
