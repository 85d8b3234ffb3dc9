import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    name: Annotated[str, typer.Argument(metavar="RECIPE_NAME", help="Such as humor or ccl2020-zh.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put it.")] = Path(),
) -> None:
    """Copy a shipped recipe, and its sample, out of the package."""
    from atc.recipe.load import load_recipe
    from atc.recipe.shipped import copy_recipe

    path = copy_recipe(name, out)
    train, command = load_recipe(path).recipe.data.train, f"atc run {shlex.quote(str(path))}"
    if train.url or (path.parent / train.path).exists():
        print(f"Wrote {path}. Next: {command}")
    else:
        print(f"Wrote {path}. Its data does not come with atc: it reads DIR/{train.path}.")
        print(f"Next: {command} --data-dir DIR")
