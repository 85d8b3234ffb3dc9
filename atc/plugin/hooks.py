"""The hooks through which a plugin announces what it offers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from atc.ensemble.metrics import Metric
    from atc.plugin.model import Model

hookimpl = pluggy.HookimplMarker("atc")
hookspec = pluggy.HookspecMarker("atc")


@hookspec
def atc_models() -> "Sequence[type[Model]] | None":
    """Return the plugin's model classes."""


@hookspec
def atc_metrics() -> "Sequence[Metric] | None":
    """Return the plugin's metrics."""
