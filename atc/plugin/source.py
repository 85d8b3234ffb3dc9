"""Digests of data and of code, from which the keys of fits and features are made."""

import ast
import hashlib
import importlib.metadata
import json
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel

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
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


@cache
def _version(library: str) -> list[str]:
    return sorted(map(importlib.metadata.version, _distributions().get(library, [])))


@cache
def _imports(file: Path, root: Path) -> set[str]:
    """Every module that a file may import, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            package = file.relative_to(root).parts[: -node.level] if node.level else ()
            module = ".".join(filter(None, (*package, node.module)))
            names |= {module} | {f"{module}.{alias.name}" for alias in node.names}
    return names


def code_digest(kind: type) -> str:
    """Covers a class's module, the modules of its package or folder that it uses, and library versions."""
    return _code_digest(kind)


@cache
def _code_digest(kind: type) -> str:
    module = sys.modules[kind.__module__]
    start = Path(module.__file__ or "")
    root = start.parents[kind.__module__.count(".") + (start.name == "__init__.py")]
    own = kind.__module__.partition(".")[0]
    files, waiting, libraries = {start}, [start], {}
    while waiting:
        for name in _imports(waiting.pop(), root):
            top = name.partition(".")[0]
            if top == "atc" or top in sys.stdlib_module_names:
                continue
            if top != own and (versions := _version(top)):
                libraries[top] = versions
                continue
            path = root.joinpath(*name.split("."))
            found = {file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()}
            waiting += found - files
            files |= found
    inherited = [code_digest(base) for base in kind.__bases__ if _is_plugin_code(base, kind)]
    sources = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
    return digest(kind.__qualname__, sources, libraries, inherited)


def _is_plugin_code(base: type, kind: type) -> bool:
    top = base.__module__.partition(".")[0]
    return top not in ("atc", *sys.stdlib_module_names) and base.__module__ != kind.__module__
