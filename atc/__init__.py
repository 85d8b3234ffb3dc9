"""atc: AutoML for text classification. The names here are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from atc.api.estimator import TextClassifier as TextClassifier
    from atc.api.fitting import fit as fit
    from atc.api.trained import Trained as Trained
    from atc.api.trained import load as load
    from atc.data.heads import Head as Head
    from atc.data.heads import Heads as Heads
    from atc.data.heads import Labels as Labels
    from atc.data.heads import Probabilities as Probabilities
    from atc.data.texts import Corpus as Corpus
    from atc.data.texts import Rows as Rows
    from atc.data.texts import Texts as Texts
    from atc.data.texts import Window as Window
    from atc.data.words import Segmenter as Segmenter
    from atc.data.words import Unit as Unit
    from atc.ensemble.metrics import Confusion as Confusion
    from atc.ensemble.metrics import Metric as Metric
    from atc.ensemble.stack import score_weights as score_weights
    from atc.errors import AtcError as AtcError
    from atc.errors import MissingParse as MissingParse
    from atc.errors import Skip as Skip
    from atc.errors import suggest as suggest
    from atc.plugin.assets import Asset as Asset
    from atc.plugin.check import check_plugin as check_plugin
    from atc.plugin.features import Feature as Feature
    from atc.plugin.features import Work as Work
    from atc.plugin.hooks import hookimpl as hookimpl
    from atc.plugin.model import Dev as Dev
    from atc.plugin.model import Merged as Merged
    from atc.plugin.model import Model as Model
    from atc.plugin.model import Weights as Weights
    from atc.plugin.params import File as File
    from atc.plugin.params import Params as Params
    from atc.plugin.params import TrainingFile as TrainingFile
    from atc.plugin.params import fixed as fixed
    from atc.plugin.params import tuned as tuned
    from atc.plugin.per_head import PerHeadModel as PerHeadModel
    from atc.plugin.per_head import SklearnModel as SklearnModel
    from atc.plugin.progress import report_progress as report_progress
    from atc.plugin.student import Student as Student

__version__ = "0.4.0"

# Imported on first use, so that the command line starts without NumPy.
_MODULES = {
    "api.estimator": ("TextClassifier",),
    "api.fitting": ("fit",),
    "api.trained": ("Trained", "load"),
    "data.heads": ("Head", "Heads", "Labels", "Probabilities"),
    "data.texts": ("Corpus", "Rows", "Texts", "Window"),
    "data.words": ("Segmenter", "Unit"),
    "ensemble.metrics": ("Confusion", "Metric"),
    "ensemble.stack": ("score_weights",),
    "errors": ("AtcError", "MissingParse", "Skip", "suggest"),
    "plugin.assets": ("Asset",),
    "plugin.check": ("check_plugin",),
    "plugin.features": ("Feature", "Work"),
    "plugin.hooks": ("hookimpl",),
    "plugin.model": ("Dev", "Merged", "Model", "Weights"),
    "plugin.params": ("File", "Params", "TrainingFile", "fixed", "tuned"),
    "plugin.per_head": ("PerHeadModel", "SklearnModel"),
    "plugin.progress": ("report_progress",),
    "plugin.student": ("Student",),
}


def __dir__() -> list[str]:
    return sorted(name for names in _MODULES.values() for name in names)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"atc.{module}"), name)
        raise AttributeError(f"module 'atc' has no attribute {name!r}")
