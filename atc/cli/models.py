import sys
from typing import TYPE_CHECKING, Annotated

import typer

from atc.cli.options import Plugins, print_sheets

if TYPE_CHECKING:
    from atc.plugin.model import Model
    from atc.report.sheet import Sheet


def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this model's parameters.")] = None,
    plugins: Plugins = None,
) -> None:
    """List the model plugins, or show one's parameters."""
    from atc.errors import AtcError
    from atc.plugin.discovery import discover
    from atc.report.sheet import Sheet, printable

    registry = discover(plugins or ())
    for package, cause in registry.broken.items():
        print(printable(f"The plugin {package} did not load: {cause}"), file=sys.stderr)
    if name is None:
        rows = [[name, registry.origins[name], _summary(model)] for name, model in registry.models.items()]
        notes = [f"Metrics: {', '.join(registry.metrics)}, and F-beta as f2, f0.5..."]
        print_sheets([Sheet("", ["model", "from", "what it is"], rows, notes, text_columns=3)])
        return
    try:
        model = registry.model(name)
    except AtcError as error:
        raise AtcError(f"Cannot show it: {error}") from None
    print_sheets([_parameters(model, registry.origins[model.name])])


def _summary(model: "type[Model]") -> str:
    return (model.__doc__ or "").strip().partition("\n")[0]


def _parameters(model: "type[Model]", origin: str) -> "Sheet":
    import importlib.util

    from atc.report.sheet import Sheet, shown

    space, rows, remarks = model.Params.search_space(), [], []
    for name, field in model.Params.model_fields.items():
        searched = ""
        if values := space.get(name):
            searched = (", " if values.choices else " to ").join(map(shown, values.extremes)) + " (log)" * values.log
        default = "required" if field.is_required() else shown(field.get_default(call_default_factory=True))
        meaning, *more = (field.description or "").split("\n")
        rows.append([name, default, searched, meaning])
        remarks += more
    needs = [f"{module}{'' if importlib.util.find_spec(module) else ' (not installed)'}" for module in model.requires]
    notes = [
        *remarks,
        f"From {origin}. Requires: {', '.join(needs) or 'no further package'}.",
        f"First window: {model.window.before} before, {model.window.after} after. "
        f"Tuning: {model.trials} trials on {model.tuning_folds} of the folds, with up to {model.tuning_sample:,} rows.",
        "Stops early on a dev fold." if model.stops_early else "Trains on all folds but the one that it predicts.",
    ]
    return Sheet(f"{model.name}: {_summary(model)}", ["parameter", "default", "searched", "meaning"], rows, notes, 4)
