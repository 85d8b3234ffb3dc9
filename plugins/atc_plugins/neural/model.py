"""The base of every neural model. It imports torch only to compute, so that listing models stays quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import atc

if TYPE_CHECKING:
    from torch import Tensor, nn

    from atc_plugins.neural.loop import Session


class NeuralParams(atc.Params):
    learning_rate: float = atc.tuned(3e-3, 5e-4, 1e-2, log=True, gt=0, about="Peak learning rate of AdamW.")
    epochs: int = atc.fixed(6, ge=1, about="Most passes; the learning rate falls to zero over them.")
    patience: int = atc.fixed(2, ge=1, about="Stop after this many epochs without gain on the dev fold.")
    batch_size: int = atc.fixed(64, ge=1, about="Rows a batch.")
    accumulation: int = atc.fixed(1, ge=1, about="Batches a step.")
    warmup: float = atc.fixed(0.1, ge=0, lt=1, about="Share of the steps over which the rate rises.")
    weight_decay: float = atc.fixed(0.01, ge=0, about="Decoupled weight decay.")
    adversarial: float = atc.fixed(0.0, ge=0, about="Size of the FGM perturbation; 0 turns it off.")


class NeuralModel(atc.Model):
    """Define `network` and `inputs`."""

    Params: ClassVar[type[atc.Params]] = NeuralParams
    stops_early = True
    runtime = "torch"
    trials = 4
    tuning_folds = 2
    mixed_precision = False
    """Compute in bf16 where the hardware has it, and store matrices in bf16."""

    _weights: "dict[str, Tensor]"

    def network(self, texts: atc.Texts) -> "nn.Module":
        """A new module that maps `inputs` to `[rows, self.heads.width]` logits."""
        raise NotImplementedError

    def inputs(self, texts: atc.Texts) -> Sequence[Any]:
        """One batch's arguments for the network. NumPy arrays become tensors on the device."""
        raise NotImplementedError

    def batches(self, texts: atc.Texts, shuffle: np.random.Generator | None) -> list[atc.Rows]:
        """The positions in `texts` of each batch. `shuffle` is given while training."""
        order = shuffle.permutation(len(texts)) if shuffle else np.arange(len(texts))
        return np.array_split(order, -(-len(texts) // self.params.batch_size))

    def rate_scale(self, network: "nn.Module", parameter: str) -> float:
        """The factor on the learning rate of a named parameter."""
        return 1.0

    @classmethod
    def choose_device(cls, requested: str) -> str:
        from atc_plugins.neural.device import find_device

        return find_device(requested).type

    def _session(self, texts: atc.Texts) -> "Session":
        from atc_plugins.neural.loop import Session

        return Session(lambda: self.network(texts), self.seed, self.device, mixed_precision=self.mixed_precision)

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        from atc_plugins.neural.loop import heads_loss

        def loss(positions: atc.Rows) -> "Tensor":
            return heads_loss(self.heads, session.forward(self.inputs(texts[positions])), labels[positions])

        def dev_loss() -> float:
            assert dev
            return float(heads_loss(self.heads, self._logits(session, dev.texts), dev.labels))

        with self._session(texts) as session:
            session.train(
                self.params,
                lambda shuffle: self.batches(texts, shuffle),
                loss,
                dev_loss if dev else None,
                lambda name: self.rate_scale(session.network, name),
            )
            self._weights = session.weights()

    def _logits(self, session: "Session", texts: atc.Texts) -> "Tensor":
        return session.predict(self.batches(texts, None), lambda positions: self.inputs(texts[positions]))

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        with self._session(texts) as session:
            session.restore(self._weights)
            return self.heads.softmax(self._logits(session, texts).numpy())

    def save(self, folder: Path) -> None:
        from safetensors.torch import save

        super().save(folder)
        (folder / "weights.safetensors").write_bytes(save(self._weights))

    def load(self, folder: Path) -> None:
        from safetensors.torch import load

        super().load(folder)
        self._weights = load((folder / "weights.safetensors").read_bytes())
