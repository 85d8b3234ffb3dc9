from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

import atc
from atc_plugins.encoders.features import Trunk, load_slice, pretraining_of
from atc_plugins.encoders.packing import Packs
from atc_plugins.encoders.pieces import Pieces
from atc_plugins.encoders.source import EncoderModel, EncoderParams
from atc_plugins.encoders.tokenizer import load_tokenizer
from atc_plugins.neural.context import ContextModel, ContextParams
from atc_plugins.text.context import block_count, side_offsets
from atc_plugins.text.tokens import SENTENCE_ENDS

if TYPE_CHECKING:
    from torch import nn

_MIN_STEPS_AN_EPOCH = 40


class FinetuneParams(EncoderParams, ContextParams):
    learning_rate: float = atc.tuned(2e-4, 5e-5, 4e-4, log=True, gt=0, about="Peak learning rate of the top layer.")
    layers: Annotated[int, Field(ge=0)] | Literal["all"] = atc.fixed(2, about="Layers to tune; `all` adds embeddings.")
    top: int | None = atc.fixed(None, ge=1, about="The highest layer used; else tuning starts at two thirds.")
    layer_decay: float = atc.fixed(0.9, gt=0, le=1, about="Factor on the learning rate from a layer to the one below.")
    epochs: int = atc.fixed(2, ge=1, about="Most passes; the learning rate falls to zero over them.")
    batch_size: int = atc.fixed(1024, ge=16, about="Tokens a batch.")
    pooling: Literal["mean", "attention"] = atc.fixed(
        "mean", about="`attention` gives each head a query over the tokens."
    )
    attention_size: int = atc.fixed(256, ge=2, le=4096, about="Units of the layer that those queries read.")
    head_rate: float = atc.fixed(1.0, gt=0, about="Factor on the learning rate of what lies above the encoder.")

    @property
    def span(self) -> tuple[int, int]:
        """How many layers are cached, and the highest that is tuned."""
        depth = self.source.depth
        if self.top and self.top > depth:
            raise atc.AtcError(f"top is {self.top}, but the encoder has {depth} layers")
        layers = depth if self.layers == "all" else self.layers
        top = self.top or min(depth, self.source.taps[0] + layers)
        return max(0, top - layers), top

    @property
    def highest_layer(self) -> int:
        return self.span[1]

    @property
    def trunk(self) -> Trunk | None:
        return Trunk(encoder=self.source, depth=self.span[0]) if self.span[0] else None


class Finetune(EncoderModel, ContextModel):
    """A pretrained encoder, tuned from its cached lower layers up."""

    name = "finetune"
    window = atc.Window(1, 1)
    shuffles = True
    explains_by = "attention"
    trials = 2
    tuning_folds = 1
    tuning_sample = 3000
    Params = FinetuneParams
    params: FinetuneParams

    def __init__(self, params: FinetuneParams, heads: atc.Heads, seed: int = 0, device: str = "auto") -> None:
        super().__init__(params, heads, seed, device)
        self.mixed_precision = params.precision == "auto"

    @classmethod
    def features(cls, params: FinetuneParams) -> Sequence[atc.Feature]:
        return [*pretraining_of(params.source), *filter(None, [params.trunk])]

    def network(self, texts: atc.Texts) -> "nn.Module":
        from atc_plugins.encoders.classifier import AttentionPooling, Classifier

        params, attention = self.params, None
        source, self._trunk = params.source, params.trunk
        if self._trunk and (params.shuffle_sentences or params.shuffle_words):
            raise atc.AtcError("cached states have already read the words in order, so shuffling needs layers: all")
        if texts.corpus.target and (params.shuffle_sentences or params.shuffle_words):
            raise atc.AtcError("with data.target, finetune cannot shuffle, since the term must stay in its place")
        size = source.checkpoint.size * (1 + block_count(texts.window))
        if params.pooling == "attention":
            attention = AttentionPooling(source.checkpoint.size, size := params.attention_size, len(self.heads))
        return Classifier(load_slice(texts, source, *params.span), self.head(texts, size, 0.1), attention)

    def batches(self, texts: atc.Texts, shuffle: np.random.Generator | None) -> list[atc.Rows]:
        packs, tokens = Packs.of(texts, self.params.source), self.params.batch_size
        if shuffle:
            tokens = min(tokens, int(np.diff(packs.starts)[packs.owned_by(texts.rows)].sum()) // _MIN_STEPS_AN_EPOCH)
        return packs.batches(texts.rows, tokens, shuffle)

    def inputs(self, texts: atc.Texts) -> Sequence[Any]:
        from atc_plugins.encoders.engine import stored_states
        from atc_plugins.encoders.pooling import pooling_weights

        packs = Packs.of(texts, self.params.source)
        batch = packs.owned_by(texts.rows)
        places, real = packs.padded(batch)
        spans = packs.spans_in(batch)
        if self.is_shuffling:
            span, step = np.nonzero(
                (spans[:, 2:3] <= np.arange(real.shape[1])) & (np.arange(real.shape[1]) < spans[:, 3:4])
            )
            own, marks = (
                places[spans[span, 0], step],
                load_tokenizer(self.params.source.checkpoint).sentence_ends(SENTENCE_ENDS),
            )
            places[spans[span, 0], step] = own[self.shuffled(span, np.isin(packs.ids[own], marks))]
        states = stored_states(texts.feature(self._trunk)["states"], places) if self._trunk else None
        weights = pooling_weights(spans, texts.rows, real.shape, side_offsets(texts.window)[1:])
        return packs.inputs(places, real), states, weights, self.extras(texts)

    def explain(self, texts: atc.Texts, classes: atc.Labels) -> Sequence[atc.Weights] | None:
        if self.params.pooling != "attention" or self.params.truncate or texts.corpus.target:
            return None
        from scipy.special import softmax

        packs, pieces = Packs.of(texts, self.params.source), texts.feature(Pieces(encoder=self.params.source))["pieces"]
        explained = []
        with self.sessions(texts) as [(session, _), *_]:
            for position, row in enumerate(texts.rows.tolist()):
                places, real = packs.padded(packs.owned_by(texts.rows[[position]]))
                scores = session.call(session.network.scores, self.inputs(texts[[position]])[:2]).numpy()[real]
                own = pieces[pieces[:, 0] == row]
                # The vector to rest on scores zero.
                shares = softmax(np.pad(scores[np.searchsorted(places[real], own[:, 3])], ((0, 1), (0, 0))), 0)[:-1]
                explained.append(self.over_characters(len(texts.corpus.text[row]), own[:, 1:3].tolist(), shares))
        return explained

    def rate_scale(self, network: Any, parameter: str) -> float:
        if not parameter.startswith("encoder."):
            return 20.0 if "indicators" in parameter else self.params.head_rate
        tensor, encoder = network.get_parameter(parameter), network.encoder
        owners = (
            int(number) for number, layer in encoder.layers.items() if any(tensor is p for p in layer.parameters())
        )
        return float(self.params.layer_decay ** (encoder.stop - max(owners, default=0)))

    @classmethod
    def cost(cls, params: FinetuneParams, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        start, top = params.span
        passes = params.epochs * (2 if params.adversarial else 1)
        # The embeddings and the head cost about as much as a layer and a third of one.
        layers = top - start + 0.3 + (start == 0)
        training = 0.9 * passes * layers * params.source.layer_seconds(texts, device, training=True)
        return (
            1
            + 0.1 * layers
            + training
            + 0.1 * params.epochs * params.validations * cls.predict_cost(params, texts, heads, device)
        )

    @classmethod
    def predict_cost(cls, params: FinetuneParams, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        start, top = params.span
        return 1.3 * (top - start + 0.3) * params.source.layer_seconds(texts, device)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Finetune]
