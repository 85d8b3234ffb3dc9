"""Most tests run in a process that has imported everything, where a missing import cannot show."""

import ast
import importlib.util
import sys
from functools import cache
from pathlib import Path

import atc
import atc_plugins

# These come with their package, or are loaded on first use.
PROVIDED = ("asyncio.subprocess", "numpy.", "optuna.", "torch.", "xlsxwriter.exceptions")


@cache
def is_submodule(package, name):
    spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
    folders = [*map(Path, (spec and spec.submodule_search_locations) or ())]
    return any((folder / f"{name}.py").exists() or (folder / name / "__init__.py").exists() for folder in folders)


def unimported(source):
    """The submodules that code reaches through their package alone."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {alias.asname or alias.name.partition(".")[0]: alias.name.partition(".")[0] for alias in imports}
    reached = {
        (packages[node.value.id], node.attr)
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in packages
    }
    imported = {tuple(alias.name.split(".")[:2]) for alias in imports}
    return {".".join(pair) for pair in reached - imported if is_submodule(*pair)}


def test_no_module_counts_on_another_to_import_a_submodule():
    assert unimported("import importlib.util\nimportlib.util, importlib.metadata") == {"importlib.metadata"}
    files = [file for package in (atc, atc_plugins) for file in Path(package.__file__).parent.rglob("*.py")]
    found = [(name, file) for file in files for name in unimported(file.read_bytes())]
    assert [(name, file) for name, file in found if not name.startswith(PROVIDED)] == []
