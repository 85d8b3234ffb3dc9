"""Find models and metrics: in installed packages, and in the files that a recipe names."""

import base64
import importlib.metadata
import importlib.util
import json
import pickle
import re
import sys
import traceback
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from atc.ensemble.metrics import BUILT_IN, Metric
from atc.errors import AtcError, suggest
from atc.plugin import hooks
from atc.plugin.model import Model
from atc.plugin.params import Params
from atc.plugin.source import CORE, digest, neighbours

RESERVED = ("stack", "majority")
FILE_MODULE = "atc_file_"
Plugin = Path | type[Model] | Metric
"""A plugin file, or what it would announce."""


def author_traceback(error: BaseException) -> str:
    """An exception's traceback from the first frame that is neither atc's nor the import system's."""
    ours = (str(CORE / "x")[:-1], str(Path(pluggy.__file__).parent), "<frozen", str(Path(importlib.__file__).parent))
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
        trace = trace.tb_next
    return "".join(traceback.format_exception(type(error), error, trace)).rstrip()


@dataclass
class Registry:
    """`origins` tells which package or file announced each model; `broken` why a package did not load."""

    models: dict[str, type[Model]] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=lambda: dict(BUILT_IN))
    origins: dict[str, str] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)

    def model(self, name: str) -> type[Model]:
        if name.lower() in self.models:
            return self.models[name.lower()]
        broken = "".join(f"\n{package} did not load: {cause}" for package, cause in self.broken.items())
        raise AtcError(f'no plugin offers "{name}".\n{suggest(name, self.models, "Models")}{broken}')

    def add(self, models: Sequence[type[Model]], metrics: Sequence[Metric], origin: str) -> None:
        for model in models:
            if model.name in self.models or model.name in RESERVED:
                other = self.origins.get(model.name, "atc")
                raise AtcError(f'{origin} and {other} both offer a model named "{model.name}". Rename one.')
            self.models[model.name] = model
            self.origins[model.name] = origin
        for metric in metrics:
            if metric.name in self.metrics:
                raise AtcError(f'{origin} offers a metric named "{metric.name}", which is taken. Rename it.')
            self.metrics[metric.name] = metric


def _announced(module: ModuleType) -> tuple[list[type[Model]], list[Metric]]:
    # A manager a plugin, so that a failing hook is blamed on its owner alone.
    manager = pluggy.PluginManager("atc")
    manager.add_hookspecs(hooks)
    manager.register(module)
    manager.check_pending()
    models: list[Any] = [model for found in manager.hook.atc_models() for model in found]
    return _checked(models, [metric for found in manager.hook.atc_metrics() for metric in found])


def _checked(models: list[Any], metrics: list[Any]) -> tuple[list[type[Model]], list[Metric]]:
    if not all(isinstance(model, type) and issubclass(model, Model) for model in models):
        raise AtcError("atc_models must return a list of subclasses of atc.Model.")
    if not all(isinstance(metric, Metric) for metric in metrics):
        raise AtcError("atc_metrics must return a list of atc.Metric objects.")
    for offer in (*models, *metrics):
        if not re.fullmatch(r"\w+", name := getattr(offer, "name", "")) or name != name.lower():
            raise AtcError(f"{getattr(offer, '__name__', name)} needs a `name` of lower-case letters, digits or _.")
    for model in models:
        if not issubclass(model.Params, Params):
            raise AtcError(f"{model.__name__}.Params must be a subclass of atc.Params.")
    return models, metrics


def _imported_instead(name: str) -> list[Path]:
    """The files that Python may take for a module, given by its path from a plugin's folder."""
    top, *inner = Path(name).with_suffix("").parts
    if not (spec := importlib.util.find_spec(top)):
        return []
    if inner in ([], ["__init__"]):
        return [Path(spec.origin)] if spec.origin else []
    return [Path(place).parent / name for place in spec.submodule_search_locations or ()]


def _refuse_namesakes(plugin: Path, taken: dict[str, Path]) -> None:
    """Python imports one module of a name, and a run keeps one file of it. `taken` has those of earlier plugins."""
    for name, file in {plugin.name: plugin, **neighbours(plugin)}.items():
        for other in (taken.setdefault(name, file), *(_imported_instead(name) if file != plugin else ())):
            if other.is_file() and other.read_bytes() != file.read_bytes():
                raise AtcError(f"{file} and {other} have one name, so only one of them can be used. Rename either.")


def _import_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    name = FILE_MODULE + digest(str(path), source.hex())
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            # Cached bytecode can outlive an edit made within the same second.
            exec(compile(source, str(path), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def discover(plugins: Sequence[Plugin] = (), enough: Collection[str] = ()) -> Registry:
    """No further package is loaded once the models named in `enough` are found."""
    registry = Registry()
    # An entry point is usually named for its model.
    for entry in sorted(importlib.metadata.entry_points(group="atc"), key=lambda entry: entry.name not in enough):
        if enough and registry.models.keys() >= set(enough):
            break
        package = entry.dist.name if entry.dist else entry.name
        try:
            offers = _announced(entry.load())
        except (Exception, SystemExit) as error:
            registry.broken[f"{package} ({entry.value})"] = f"{type(error).__name__}: {error}"
        else:
            registry.add(*offers, package)
    taken: dict[str, Path] = {}
    for path in dict.fromkeys(file.resolve() for file in plugins if isinstance(file, Path)):
        if not path.is_file():
            nearby = sorted(other.name for other in path.parent.glob("*.py"))
            raise AtcError(f"There is no plugin file {path}.\n{suggest(path.name, nearby, 'Files there')}")
        try:
            _refuse_namesakes(path, taken)
            models, metrics = _announced(_import_file(path))
        except (AtcError, pluggy.PluginValidationError) as error:
            raise AtcError(f"{path.name} cannot be loaded: {error}") from None
        except (Exception, SystemExit) as error:
            raise AtcError(f"{path.name} cannot be loaded:\n{author_traceback(error)}") from None
        if not models and not metrics:
            raise AtcError(f"{path.name} announces nothing. Add `@atc.hookimpl` and `def atc_models(): ...`.")
        registry.add(models, metrics, path.name)
        registry.files |= {model.name: path for model in models}
    models = [
        model
        for model in plugins
        if isinstance(model, type) and registry.models.get(getattr(model, "name", "")) is not model
    ]
    registry.add(*_checked(models, [metric for metric in plugins if isinstance(metric, Metric)]), "Python")
    return registry


def pack_classes(models: Sequence[type[Model]]) -> str:
    """Classes given in Python, for a worker's pipe. This is never stored."""
    import cloudpickle

    try:
        classes = base64.b64encode(cloudpickle.dumps(list(models))).decode()
    except (TypeError, pickle.PicklingError) as error:
        names = ", ".join(model.__name__ for model in models)
        raise AtcError(f"{names} cannot be sent to a worker: {error}. Create that object inside a method.") from None
    return json.dumps([[*map(str, sys.path)], classes]) if models else ""


def unpack_classes(packed: str) -> list[type[Model]]:
    import cloudpickle

    if not packed:
        return []
    path, classes = json.loads(packed)
    sys.path += [folder or str(Path.cwd()) for folder in path if folder not in sys.path]
    return list(cloudpickle.loads(base64.b64decode(classes)))
