"""Digests of data and of code, from which the keys of fits and features are made."""

import ast
import hashlib
import importlib.metadata
import inspect
import json
import sys
import uuid
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from atc.ensemble.metrics import Metric

CORE = Path(__file__).parent.parent


def digest(*parts: object) -> str:
    def plain(part: object) -> object:
        if isinstance(part, BaseModel):
            return part.model_dump(mode="json")
        if isinstance(part, np.ndarray):
            return [part.shape, hashlib.sha256(part.tobytes()).hexdigest()]
        raise TypeError(type(part))

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:20]


@cache
def core_digest(*files: str) -> str:
    return digest([(CORE / file).read_text("utf-8") for file in files])


@cache
def distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


@cache
def _version(library: str) -> list[str]:
    return sorted(map(importlib.metadata.version, distributions().get(library, [])))


@cache
def _imports(source: bytes, place: Path) -> set[str]:
    """Every module that a file may import, inside functions too. `place` is its path from where it is imported."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        # Whoever imports it hears of this.
        return set()
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            package = place.parts[: -node.level] if node.level else ()
            module = ".".join(filter(None, (*package, node.module)))
            names |= {module} | {f"{module}.{alias.name}" for alias in node.names}
    return names


def has_source(kind: type) -> bool:
    """False for a class from a notebook, a script or a function, which a worker cannot import."""
    module = sys.modules.get(kind.__module__)
    return kind.__module__ != "__main__" and "<locals>" not in kind.__qualname__ and hasattr(module, "__file__")


def code_digest(kind: type, carried: str = "") -> str:
    """Covers a class's module, the plugin modules and neighbouring files that it uses, and library versions.

    For a class without source, it covers `carried`, the form in which the class travels to a worker.
    """
    return _code_digest(kind) if has_source(kind) else digest(kind.__qualname__, carried)


@cache
def _plugin_roots() -> dict[str, Path]:
    """The folder that holds each installed plugin package. Their source can change under one version."""
    packages = {entry.module.partition(".")[0] for entry in importlib.metadata.entry_points(group="atc")}
    return {
        package: _root(sys.modules[package])
        for package in packages
        if getattr(sys.modules.get(package), "__file__", None)
    }


def _root(module: ModuleType) -> Path:
    file = Path(module.__file__ or "")
    return file.parents[module.__name__.count(".") + (file.name == "__init__.py")]


def _used(start: Path, own_root: Path, roots: dict[str, Path]) -> tuple[dict[Path, Path], dict[str, Any]]:
    """A file and those that it imports, each with the folder that it is imported from; and the libraries' versions."""
    files = {start: own_root}
    waiting, libraries = list(files), {}
    while waiting:
        importer = waiting.pop()
        for name in _imports(importer.read_bytes(), importer.relative_to(files[importer])):
            top = name.partition(".")[0]
            if top == "atc" or top in sys.stdlib_module_names:
                continue
            if top not in roots and (versions := _version(top)):
                libraries[top] = versions
                continue
            root = roots.get(top, files[importer])
            path = root.joinpath(*name.split("."))
            for file in (path.with_suffix(".py"), path / "__init__.py"):
                if file not in files and file.is_file():
                    files[file] = root
                    waiting.append(file)
    return files, libraries


def neighbours(plugin: Path) -> dict[str, Path]:
    """The modules beside a plugin file that it imports, by their paths from its folder."""
    files, _ = _used(plugin, plugin.parent, {})
    return {file.relative_to(plugin.parent).as_posix(): file for file in files if file != plugin}


@cache
def _code_digest(kind: Any) -> str:
    module = sys.modules[kind.__module__]
    roots = _plugin_roots() | {module.__name__.partition(".")[0]: _root(module)}
    files, libraries = _used(Path(module.__file__ or ""), _root(module), roots)
    return digest(kind.__qualname__, sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files), libraries)


def metric_digest(metric: Metric) -> str:
    function: Any = metric.of_confusions or metric.of_probabilities
    file = getattr(inspect.getmodule(getattr(function, "func", function)), "__file__", None)
    # A function from a notebook has no source to tell whether it changed.
    return digest(metric.name, hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else uuid.uuid4().hex)
