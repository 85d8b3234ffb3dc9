from pathlib import Path
from typing import Annotated

import typer

from atc.cli.options import AddedPlugins, Cluster, Device, Models, OutFolder, Workers
from atc.cli.training import begin, showing_the_result
from atc.plugin.listing import names


def run(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help="A YAML recipe.")],
    out: OutFolder = None,
    data_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Look for the tables here first.")] = None,
    models: Models = None,
    plugin: AddedPlugins = None,
    time_budget: Annotated[str | None, typer.Option(metavar="10m", help="Plan to take no longer.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Replace a recipe key: tuning.trials=0.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replace the recipe's seed.")] = None,
    workers: Workers = None,
    device: Device = "auto",
    cluster: Cluster = None,
) -> None:
    """Train, tune and stack a recipe's models. The same command again resumes."""
    started = begin(cluster)
    from atc.recipe.load import load_recipe
    from atc.report.progress import Progress
    from atc.run.folder import RunFolder
    from atc.run.runner import Options, run_recipe

    shortcuts = [f"{key}={value}" for key, value in (("seed", seed), ("time_budget", time_budget)) if value is not None]
    loaded = load_recipe(recipe, [*(settings or ()), *shortcuts])
    folder = RunFolder(out or Path("runs", loaded.name))
    options = Options(data_dir, names(models), plugin or (), workers, device, started, cluster=cluster)
    with showing_the_result(folder), Progress() as progress:
        run_recipe(loaded, folder, options, progress)
