from pathlib import Path
from typing import Annotated

import typer


def init(
    name: Annotated[str, typer.Argument(metavar="RECIPE_NAME", help="Such as humor or ccl2020-zh.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put it.")] = Path(),
) -> None:
    """Copy a shipped recipe, and its sample, out of the package."""
    from atc.recipe.shipped import copy_recipe

    path = copy_recipe(name, out)
    print(f"Wrote {path}. Next: atc run {path}")
