from pathlib import Path
from typing import Annotated

import typer

from atc.errors import AtcError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Write and check model plugins.")


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model's name.")],
    package: Annotated[bool, typer.Option("--package", help="Write an installable package with a test.")] = False,
) -> None:
    """Write a working plugin to start from."""
    from atc.plugin.scaffold import write_plugin

    path = write_plugin(name, Path(), package=package)
    if package:
        print(f"Wrote {path}. Next:\n  pip install -e ./{path} pytest\n  pytest {path}")
    else:
        print(f"Wrote {path}. Next:\n  atc plugin check {path}\n  atc run RECIPE --plugin {path}")


@app.command()
def check(
    target: Annotated[str, typer.Argument(metavar="FILE", help="A plugin file, or an installed model's name.")],
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a parameter.")] = None,
) -> None:
    """Check that a plugin keeps the contract."""
    from atc.plugin.check import findings
    from atc.plugin.discovery import discover
    from atc.plugin.metric_check import try_metric
    from atc.plugin.planted import planted
    from atc.recipe.load import parse_setting
    from atc.report.sheet import printable

    path = Path(target)
    if path.is_dir():
        path = next(path.glob("*/__init__.py"), path / "__init__.py")
    is_file = target.endswith(".py") or path.is_file()
    registry = discover([path] if is_file else [])
    try:
        models = [registry.model(name) for name in (registry.files if is_file else [target])]
    except AtcError as error:
        raise AtcError(f"Cannot check it: {error}") from None
    params = {key: value for setting in settings or () for key, value in parse_setting(setting).items()}
    failures = 0
    for model in models:
        print(model.name)
        for title, problem in findings(model, params):
            print(f"  {'FAILED' if problem else 'ok':6}  {title}", flush=True)
            for line in (problem or "").splitlines():
                print(f"          {printable(line)}")
            failures += bool(problem)
    for name in sorted(registry.metrics.keys() - discover().metrics.keys()):
        try_metric(registry.metrics[name], planted(1, dialogues=True).heads)
        print(f"{name}\n  ok      scores two classes")
    raise typer.Exit(int(failures > 0))
