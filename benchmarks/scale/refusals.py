"""CPU seconds and peak memory of `atc run` as it refuses input that is past a limit."""

import tempfile
from pathlib import Path

import tables
from watching import Watched

ALIASES = "".join(f"k{n}: &k{n} {{<<: [{', '.join([f'*k{n - 1}'] * 9)}]}}\n" for n in range(1, 30))
RECIPES = {
    "aliases": "k0: &k0 {a: 1}\n" + ALIASES,
    "values": f"a: [{'1,' * 490_000}]",
    "nesting": "a: " + "[" * 990_000,
    "chain": "extends: 1.yaml",
    "classes": "data: {train: rows.csv, text: text, label: own}\nmodels: [linear]",
    "rows times classes": "data: {train: rows.csv, text: text, label: shared}\nmodels: [linear]",
}

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for number in range(1, 1000):
        (folder / f"{number}.yaml").write_text(f"extends: {number + 1}.yaml")
    rows = ((f"text {row}", f"class {row}", f"class {row % 5000}") for row in range(250_000))
    tables.write(folder / "rows.csv", [("text", "own", "shared"), *rows])
    for limit, recipe in RECIPES.items():
        (folder / "recipe.yaml").write_text(recipe)
        watched = Watched("-m", "atc", "run", folder / "recipe.yaml", "--out", folder / "run")
        print(f"== {limit}: {watched.finish(status=2)[0]:.1f} CPU s, {watched.peak:.2f} GB", flush=True)
