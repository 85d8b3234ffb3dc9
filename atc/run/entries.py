"""Check a recipe's models against their plugins, before any training starts."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from atc.data.texts import Window
from atc.ensemble.metrics import Metric, find_metric
from atc.errors import AtcError, suggest
from atc.plugin.discovery import RESERVED, Registry
from atc.plugin.model import Model
from atc.recipe.load import Key, LoadedRecipe, Origins
from atc.recipe.schema import Learner, ModelEntry, Range, Size, Tuning
from atc.run.files import NamedFile, stored_name
from atc.run.manifest import Setup

SIDES = ("window.before", "window.after")
UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class Entry:
    """A model to train. `space` holds what is searched: parameters, and the `SIDES` of the window."""

    name: str
    model: type[Model]
    default: Setup
    space: dict[str, Range]
    files: dict[str, NamedFile]
    trials: int = 0
    tuning_folds: int = 1
    sample: int = 0
    tuning_metric: Metric | None = None
    seeds: int = 1
    folds: int | None = None
    share: float = 1.0
    smaller: tuple["Entry", ...] = ()

    @property
    def sizes(self) -> list["Entry"]:
        return [self, *self.smaller]

    @property
    def default_values(self) -> dict[str, Any]:
        values = self.default.params | dict(zip(SIDES, self.default.window, strict=True))
        return {name: values[name] for name in self.space}

    def setup(self, values: Mapping[str, Any]) -> Setup:
        window = Window(*(values.get(side, turns) for side, turns in zip(SIDES, self.default.window, strict=True)))
        params = self.default.params | {name: value for name, value in values.items() if name not in SIDES}
        return self.default.model_copy(update={"params": params, "window": window})

    @cached_property
    def awaits_unlabelled(self) -> bool:
        """Whether the parameter that stands for `data.unlabelled` has no value, and some size or trial may read it."""
        if UNLABELLED not in self.model.Params.file_fields() or self.default.params[UNLABELLED]:
            return False
        changes = [{}, *({name: value} for name, values in self.space.items() for value in values.extremes)]
        tried = (self.model.Params.model_validate(self.setup(change).params) for change in changes)
        return any(params.reads_unlabelled() for params in tried) or any(s.awaits_unlabelled for s in self.smaller)

    def with_unlabelled(self, name: str) -> "Entry":
        if not self.awaits_unlabelled:
            return self
        smaller = tuple(size.with_unlabelled(name) for size in self.smaller)
        default = self.default.model_copy(update={"params": self.default.params | {UNLABELLED: name}})
        return replace(self, default=default, smaller=smaller)

    def with_window(self, window: Window) -> "Entry":
        space = {name: values for name, values in self.space.items() if name not in SIDES}
        return replace(self, default=self.setup(dict(zip(SIDES, window, strict=True))), space=space)


def recipe_metric(loaded: LoadedRecipe, registry: Registry, key: Key, name: str) -> Metric:
    try:
        metric = find_metric(name, registry.metrics)
    except AtcError as error:
        raise loaded.origins.error(key, f'is "{name}", but {error}') from None
    if metric.needs_dialogues and not loaded.recipe.data.dialogue:
        raise loaded.origins.error(key, f'is "{name}", which scores dialogues; name their column in data.dialogue.')
    return metric


def select_models(loaded: LoadedRecipe, registry: Registry, names: Sequence[str] | None) -> dict[str, ModelEntry]:
    """The recipe's models, or the named ones: a name that the recipe lacks is a plugin with its defaults."""
    models = loaded.recipe.models
    if names is None:
        selected = {name: entry for name, entry in models.items() if entry.enabled}
    else:
        known = {name: name for name in registry.models} | {name.lower(): name for name in models}
        for name in names:
            if name.lower() not in known:
                raise AtcError(f'--models names "{name}", which is unknown.\n{suggest(name, known.values(), "Models")}')
        selected = {known[name.lower()]: models.get(known[name.lower()], ModelEntry()) for name in names}
    for name in selected:
        if name in RESERVED:
            raise loaded.origins.error(("models", name), "has a name that the leaderboard needs. Rename it.")
    return selected


def model_entry(loaded: LoadedRecipe, registry: Registry, name: str, written: ModelEntry) -> Entry:
    sizes = [
        _sized_entry(loaded, registry, name, written, size, ("models", name, "smaller", str(number)))
        for number, size in enumerate(written.smaller)
    ]
    return replace(_sized_entry(loaded, registry, name, written, Size(), ("models", name)), smaller=tuple(sizes))


def _sized_entry(
    loaded: LoadedRecipe, registry: Registry, name: str, written: ModelEntry, size: Size, place: Key
) -> Entry:
    key = ("models", name)
    # The keys of a smaller form take the blame for their own values.
    blamed = {(*key, "params", one): loaded.origins[*place, "params", one] for one in size.params}
    loaded = replace(loaded, origins=Origins(loaded.origins.by_key | blamed))
    entry = learner_entry(loaded, registry, key, written.model_copy(update={"params": written.params | size.params}))
    tuning = Tuning(**loaded.recipe.tuning.model_dump(exclude_none=True) | written.tuning.model_dump(exclude_none=True))
    metric_key = (*key, "tuning", "metric") if written.tuning.metric else ("tuning", "metric")
    return replace(
        entry,
        trials=entry.model.trials if tuning.trials is None else tuning.trials,
        tuning_folds=tuning.folds or entry.model.tuning_folds,
        sample=tuning.sample or entry.model.tuning_sample,
        tuning_metric=recipe_metric(loaded, registry, metric_key, tuning.metric) if tuning.metric else None,
        seeds=written.seeds,
        folds=size.folds or written.folds,
        share=written.share,
    )


def learner_entry(loaded: LoadedRecipe, registry: Registry, key: Key, written: Learner) -> Entry:
    try:
        model = registry.model(written.plugin or key[-1])
    except AtcError as error:
        raise loaded.origins.error((*key, "plugin") if written.plugin else key, f"is unknown: {error}") from None
    files: dict[str, NamedFile] = {}
    params, space = _parameters(loaded, (*key, "params"), model, written.params, files)
    context = loaded.recipe.context
    form = written.form or context.form
    window = [0, 0]
    for side in () if loaded.recipe.data.dialogue else ("before", "after"):
        turns = getattr(written, side) or (side in context.model_fields_set and getattr(context, side))
        if turns and min(turns.extremes) > 0:
            place = (*key, side) if getattr(written, side) else ("context", side)
            raise loaded.origins.error(place, "needs dialogues; name their column in data.dialogue.")
    if loaded.recipe.data.dialogue and form != "alone":
        before, after = written.before or context.before, written.after or context.after
        if context.max_after is not None:
            after = _at_most(after, context.max_after)
        window = [_nearest(model.window.before, before), _nearest(model.window.after, after)]
        space |= dict(zip(SIDES, (before, after), strict=True))
    space = {name: values for name, values in space.items() if len(set(map(repr, values.extremes))) > 1}
    return Entry(
        key[-1], model, Setup(plugin=model.name, params=params, form=form, window=Window(*window)), space, files
    )


def _at_most(turns: Range, limit: int) -> Range:
    clipped = [min(count, limit) for count in turns.extremes]
    return Range(choices=sorted(set(clipped))) if turns.choices else Range(low=clipped[0], high=clipped[1])


def _nearest(default: Any, values: Range) -> Any:
    if values.choices:
        return default if default in values.choices else values.choices[0]
    return values.low if default is None else sorted([default, *values.extremes])[1]


def _parameters(
    loaded: LoadedRecipe, key: Key, model: type[Model], written: dict[str, Any], files: dict[str, NamedFile]
) -> tuple[dict[str, Any], dict[str, Range]]:
    """The first trial's parameters and the ranges to search, with every extreme validated."""
    schema, origins = model.Params, loaded.origins
    space, pinned, ranged = schema.search_space(), {}, {}
    for name, value in written.items():
        space.pop(name, None)
        if isinstance(value, list) and not _takes(model, name, value):
            value = {"choices": value}
        if isinstance(value, dict) and not _takes(model, name, value) and name in schema.model_fields:
            with origins.validating(Range, (*key, name)):
                ranged[name] = Range.model_validate(value)
        else:
            pinned[name] = value
    for name, kept in schema.file_fields().items():
        if pinned.get(name):
            pinned[name] = _named_file(loaded, (*key, name), pinned[name], files, kept)
        elif name in ranged and (choices := ranged[name].choices):
            ranged[name] = Range(choices=[_named_file(loaded, (*key, name), value, files, kept) for value in choices])
    space |= ranged
    pinned |= {name: _nearest(schema.model_fields[name].default, values) for name, values in space.items()}
    with origins.validating(schema, key):
        params = schema.model_validate(pinned).model_dump(mode="json")
        for name, values in space.items():
            # Validation also gives each extreme its field's type, which decides between whole and real numbers.
            extremes = [
                schema.model_validate(pinned | {name: v}).model_dump(mode="json")[name] for v in values.extremes
            ]
            distinct = list({repr(value): value for value in extremes}.values())
            typed = {"choices": distinct} if values.choices else dict(zip(("low", "high"), extremes, strict=True))
            space[name] = values.model_copy(update=typed)
    return params, space


def _takes(model: type[Model], name: str, value: Any) -> bool:
    """Whether a list or mapping is itself a value of the parameter, rather than a range of values."""
    try:
        model.Params.model_validate({name: value})
    except ValidationError as invalid:
        return all(problem["loc"][:1] != (name,) for problem in invalid.errors())
    return True


def _named_file(loaded: LoadedRecipe, key: Key, value: Any, files: dict[str, NamedFile], kept: bool) -> Any:
    """If `value` names a file or folder, the name of its copy in the run folder."""
    if not isinstance(value, str):
        return value
    path = loaded.origins[key].folder / Path(value).expanduser()
    with suppress(OSError):
        if path.exists():
            name = stored_name(path)
            files[name] = NamedFile(path, kept)
            return name
    if (
        value.startswith((".", "~"))
        or re.search(r"\.(txt|csv|tsv|jsonl?|vec|bin|gz|safetensors)$", value)
        or Path(value).is_absolute()
    ):
        raise loaded.origins.error(key, f'is "{value}", but {path} is missing or empty.')
    return value
