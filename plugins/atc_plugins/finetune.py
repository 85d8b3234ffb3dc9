from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

import atc
from atc_plugins.encoders.features import Trunk, load_slice, pretraining_of
from atc_plugins.encoders.packing import Packs
from atc_plugins.encoders.source import EncoderModel, EncoderParams
from atc_plugins.neural import NeuralModel, NeuralParams
from atc_plugins.text.context import block_count, side_offsets
from atc_plugins.text.structure import turn_taking

if TYPE_CHECKING:
    from torch import nn

_MIN_STEPS_AN_EPOCH = 40


class FinetuneParams(EncoderParams, NeuralParams):
    learning_rate: float = atc.tuned(2e-4, 5e-5, 4e-4, log=True, gt=0, about="Peak learning rate of the top layer.")
    layers: Annotated[int, Field(ge=1)] | Literal["all"] = atc.fixed(2, about="Layers to tune; `all` adds embeddings.")
    top: int | None = atc.fixed(None, ge=1, about="The highest layer used; else tuning starts at two thirds.")
    layer_decay: float = atc.fixed(0.9, gt=0, le=1, about="Factor on the learning rate from a layer to the one below.")
    epochs: int = atc.fixed(2, ge=1, about="Most passes; the learning rate falls to zero over them.")
    batch_size: int = atc.fixed(1024, ge=16, about="Tokens a batch.")

    @property
    def span(self) -> tuple[int, int]:
        """How many layers are cached, and the highest that is tuned."""
        depth = self.source.checkpoint.depth
        if self.top and self.top > depth:
            raise atc.AtcError(f"top is {self.top}, but the encoder has {depth} layers")
        layers = depth if self.layers == "all" else self.layers
        top = self.top or min(depth, self.source.taps[0] + layers)
        return max(0, top - layers), top

    @property
    def trunk(self) -> Trunk | None:
        return Trunk(encoder=self.source, depth=self.span[0]) if self.span[0] else None


class Finetune(EncoderModel, NeuralModel):
    """A pretrained encoder, tuned from its cached lower layers up."""

    name = "finetune"
    window = atc.Window(1, 1)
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
        from atc_plugins.encoders.classifier import Classifier
        from atc_plugins.neural.layers import ContextHead

        source, self._trunk = self.params.source, self.params.trunk
        size = source.checkpoint.size * (1 + block_count(texts.window))
        head = ContextHead(size, turn_taking(texts[:1]).shape[1], self.heads, dropout=0.1)
        return Classifier(load_slice(texts, source, *self.params.span), head)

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
        states = stored_states(texts.feature(self._trunk)["states"], places) if self._trunk else None
        weights = pooling_weights(packs.spans_in(batch), texts.rows, real.shape, side_offsets(texts.window)[1:])
        return packs.inputs(places, real), states, weights, turn_taking(texts).toarray()

    def rate_scale(self, network: Any, parameter: str) -> float:
        if parameter.startswith("head."):
            return 20.0 if "indicators" in parameter else 1.0
        tensor, encoder = network.get_parameter(parameter), network.encoder
        owners = (
            int(number) for number, layer in encoder.layers.items() if any(tensor is p for p in layer.parameters())
        )
        return float(self.params.layer_decay ** (encoder.stop - max(owners, default=0)))

    @classmethod
    def cost(cls, params: FinetuneParams, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        start, top = params.span
        passes = params.epochs * (2 if params.adversarial else 1)
        return 1 + 3.8 * passes * (top - start) * params.source.layer_seconds(texts, device)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Finetune]
