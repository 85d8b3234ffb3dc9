"""ELMo (Peters et al. 2018): word vectors from a pretrained language model that reads in both directions."""

from atc_plugins.elmo.features import ELMo as ELMo
from atc_plugins.elmo.features import LanguageModel as LanguageModel
