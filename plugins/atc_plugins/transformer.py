from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

import atc
from atc_plugins.encoders.source import Precision
from atc_plugins.words.model import WordModel
from atc_plugins.words.params import ELMoLayers, WordParams, like
from atc_plugins.words.vectors import SKIPGRAM

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class TransformerParams(WordParams):
    learning_rate: float = atc.tuned(1e-3, 2e-4, 3e-3, log=True, gt=0, about="Peak learning rate of AdamW.")
    epochs: int = like(WordParams, "epochs", 2)
    batch_size: int = like(WordParams, "batch_size", 32)
    dropout: float = like(WordParams, "dropout", 0.2)
    unit: atc.Unit = atc.fixed("words", about="How Chinese is split.")
    embedding: int = like(WordParams, "embedding", 128)
    vectors: atc.TrainingFile = like(WordParams, "vectors", SKIPGRAM)
    hidden: int = atc.fixed(128, ge=2, le=2048, about="Dimensions of every layer.")
    layers: int = atc.tuned(1, 1, 8, ge=1, le=12, about="Encoder layers, and as many decoder blocks.")
    attention_heads: int = atc.fixed(8, ge=1, about="Heads of self-attention; they share `hidden`.")
    widening: int = atc.fixed(2, ge=1, le=8, about="An encoder's feed-forward layer is this many times as wide.")
    max_tokens: int = atc.tuned(128, choices=[64, 128, 256], ge=2, le=4096, about="Tokens read of a longer text.")
    precision: Precision = like(WordParams, "precision", "auto")

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if self.hidden % self.attention_heads:
            raise ValueError(f"hidden ({self.hidden}) must be a multiple of attention_heads ({self.attention_heads})")
        return self


class ELMoParams(TransformerParams):
    # With no word vectors to train, it overfits later.
    epochs: int = like(WordParams, "epochs", 5)
    embedding: int = like(WordParams, "embedding", 0)
    elmo: ELMoLayers | None = like(WordParams, "elmo", "last")


class PaperParams(ELMoParams):
    learning_rate: float = like(ELMoParams, "learning_rate", 2e-4)
    elmo_size: int = like(ELMoParams, "elmo_size", 256)
    hidden: int = like(ELMoParams, "hidden", 512)
    layers: int = like(ELMoParams, "layers", 6)
    widening: int = like(ELMoParams, "widening", 4)


class Transformer(WordModel):
    """Transformer encoder layers and feed-forward decoder blocks on word2vec, max-pooled."""

    name = "transformer"
    Params = TransformerParams
    params: TransformerParams
    tolerance = 0.05

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.transformer import TransformerReader

        own = self.params
        return TransformerReader(words.size, own.hidden, own.layers, own.attention_heads, own.widening, own.max_tokens)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        tokens = sum(min(len(text) / (1.5 if texts.language == "zh" else 5), params.max_tokens) for text in texts.text)
        return float(1 + 1e-5 * params.epochs * (0.7 + params.layers) * tokens * (params.hidden / 128) ** 1.6)


class ELMoTransformer(Transformer):
    """`transformer` on ELMo, pretrained on the recipe's own text."""

    name = "elmo_transformer"
    Params = ELMoParams


class PaperELMoTransformer(Transformer):
    """`elmo_transformer` at its published size, which wants a GPU."""

    name = "elmo_transformer_paper"
    Params = PaperParams
    trials = 0


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Transformer, ELMoTransformer, PaperELMoTransformer]
