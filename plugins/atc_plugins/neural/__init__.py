"""Neural models. Subclass `NeuralModel`, and the shared training loop does the rest."""

from atc_plugins.neural.model import NeuralModel as NeuralModel
from atc_plugins.neural.model import NeuralParams as NeuralParams
