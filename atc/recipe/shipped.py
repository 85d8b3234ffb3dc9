"""The recipes that come with atc."""

from pathlib import Path

from atc.errors import AtcError, suggest
from atc.recipe.load import load_recipe

_PACKAGE = Path(__file__).parent.parent
# A wheel carries them inside the package; a checkout keeps them beside it.
SHIPPED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


def copy_recipe(name: str, folder: Path) -> Path:
    """Copy a recipe with the recipes it extends and its sample. A file that differs is never overwritten."""
    recipes = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    recipe = recipes.get(name.lower().removesuffix(".yaml"))
    if recipe is None:
        raise AtcError(f'No recipe named "{name}" comes with atc.\n{suggest(name, recipes, "Recipes")}')
    loaded = load_recipe(recipe)
    sample = SHIPPED / loaded.recipe.data.train.path
    files = [*loaded.files, *(sample.parent.iterdir() if sample.is_file() else ())]
    copies = {folder / file.relative_to(SHIPPED): file.read_bytes() for file in files}
    for path, content in copies.items():
        if path.exists() and path.read_bytes() != content:
            raise AtcError(f"{path} exists and differs. Move it away, or choose another folder with --out.")
    for path, content in copies.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder / recipe.name
