"""The base of every neural model. It imports torch only to compute, so that listing models stays quick."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationInfo, field_validator

import atc
from atc_plugins.neural.augmentation import shuffled

if TYPE_CHECKING:
    from torch import Tensor, nn

    from atc_plugins.neural.loop import Session


class NeuralParams(atc.Params):
    learning_rate: float = atc.tuned(3e-3, 5e-4, 1e-2, log=True, gt=0, about="Peak learning rate of AdamW.")
    epochs: int = atc.fixed(6, ge=1, about="Most passes; the learning rate falls to zero over them.")
    patience: int = atc.fixed(2, ge=1, about="Stop after this many validations without gain on the dev fold.")
    validations: int = atc.fixed(1, ge=0, le=100, about="Validations an epoch; with 0, it trains on the dev fold too.")
    stop_on: Literal["loss", "f1"] = atc.fixed("loss", about="What must gain there: the loss, or macro-F1.")
    checkpoints: int = atc.fixed(1, ge=1, le=50, about="Above 1, average that many last checkpoints, weighted by F1.")
    batch_size: int = atc.fixed(64, ge=1, about="Rows a batch.")
    accumulation: int = atc.fixed(1, ge=1, about="Batches a step.")
    warmup: float = atc.fixed(0.1, ge=0, lt=1, about="Share of the steps over which the rate rises.")
    weight_decay: float = atc.fixed(0.01, ge=0, about="Decoupled weight decay.")
    adversarial: float = atc.fixed(0.0, ge=0, about="Size of the FGM perturbation; 0 turns it off.")
    class_weights: bool = atc.fixed(False, about="Weigh rare classes more, up to e times.")
    denoise: bool = atc.fixed(False, about="Leave out a label where another class leads it by too much.")
    drop_words: float = atc.fixed(0.0, ge=0, lt=1, about="Share of the words whose vectors are zeroed.")
    shuffle_sentences: float = atc.fixed(0.0, ge=0, le=1, about="Share of the texts whose sentences are shuffled.")
    shuffle_words: float = atc.fixed(0.0, ge=0, le=1, about="Share of the texts whose words are, within sentences.")

    @field_validator("stop_on", "checkpoints")
    @classmethod
    def _has_validations(cls, value: str | int, info: ValidationInfo) -> str | int:
        if value not in ("loss", 1) and info.data.get("validations") == 0:
            raise ValueError("it goes by scores on the dev fold, so validations must be at least 1")
        return value


class NeuralModel(atc.Model):
    """Define `network` and `inputs`."""

    Params: ClassVar[type[atc.Params]] = NeuralParams
    stops_early = True
    runtime = "torch"
    trials = 4
    tuning_folds = 2
    mixed_precision = False
    """Compute in bf16 where the hardware has it, and store matrices in bf16."""
    shuffles: ClassVar[bool] = False
    """Whether `inputs` reorders words by `shuffled`."""

    shares: Sequence[float] = (1.0,)
    _weights: "list[dict[str, Tensor]]"
    _sessions: "list[tuple[Session, float]] | None" = None
    _random: np.random.Generator | None = None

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

    @property
    def is_training(self) -> bool:
        """Whether `inputs` is being asked for a batch to learn from."""
        return self._random is not None

    @property
    def is_shuffling(self) -> bool:
        return self.is_training and bool(self.params.shuffle_sentences or self.params.shuffle_words)

    def shuffled(self, texts: atc.Rows, ends: NDArray[np.bool_]) -> atc.Rows:
        """A new order for a batch's words. `texts` numbers each word's text, and `ends` marks the sentence ends."""
        assert self._random
        return shuffled(texts, ends, self._random, self.params.shuffle_sentences, self.params.shuffle_words)

    def _session(self, texts: atc.Texts) -> "Session":
        from atc_plugins.neural.loop import Session

        return Session(self.network(texts), self.seed, self.device, mixed_precision=self.mixed_precision)

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        import torch

        from atc_plugins.neural.device import release
        from atc_plugins.neural.loop import Check
        from atc_plugins.neural.objective import Objective, macro_f1

        params, random = self.params, np.random.default_rng(self.seed)
        if (params.shuffle_sentences or params.shuffle_words) and not self.shuffles:
            raise atc.AtcError("this model does not read words in order, so it has none to shuffle")
        if dev and not params.validations:
            texts, labels, dev = (
                replace(texts, rows=np.append(texts.rows, dev.texts.rows)),
                np.vstack([labels, dev.labels]),
                None,
            )
        objective = Objective(self.heads, labels, weighted=params.class_weights, denoise=params.denoise)
        inputs: Sequence[Any] = ()

        def loss(positions: atc.Rows) -> "Tensor":
            nonlocal inputs
            if not session.repeating:
                self._random = random
                inputs = self.inputs(texts[positions])
                self._random = None
            total: Tensor = objective(session.forward(inputs), positions, None if session.repeating else session.done)
            return total + getattr(session.network, "penalty", 0)

        def check() -> Check:
            assert dev
            logits = self._logits(session, dev.texts)
            total = Objective(self.heads, dev.labels)(logits, np.arange(len(logits)))
            return Check(float(total), macro_f1(self.heads, logits, dev.labels))

        torch.manual_seed(self.seed)
        session = self._session(texts)
        checkpoints = session.train(
            params,
            lambda shuffle: self.batches(texts, shuffle),
            loss,
            check if dev else None,
            lambda name: self.rate_scale(session.network, name),
        )
        self._weights, self.shares = [weights for weights, _ in checkpoints], [share for _, share in checkpoints]
        self.doubted = [(int(texts.rows[row]), int(head)) for row, head in np.argwhere(objective.dropped)]
        self._sessions, session.network = None, None
        release(session.device)

    def _logits(self, session: "Session", texts: atc.Texts) -> "Tensor":
        return session.predict(self.batches(texts, None), lambda positions: self.inputs(texts[positions]))

    @contextmanager
    def sessions(self, texts: atc.Texts) -> Iterator[list[tuple["Session", float]]]:
        """Each checkpoint with its share, best first. On the CPU they stay built for the next call."""
        from atc_plugins.neural.device import one_thread, release

        with one_thread():
            if (sessions := self._sessions) is None:
                sessions = [(self._session(texts), share) for share in self.shares]
                for (session, _), weights in zip(sessions, self._weights, strict=True):
                    session.restore(weights)
            device = sessions[0][0].device
            yield sessions
        self._sessions = sessions if device.type == "cpu" else None
        sessions = []
        release(device)

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        with self.sessions(texts) as sessions:
            parts = [share * self.heads.softmax(self._logits(session, texts).numpy()) for session, share in sessions]
        return np.asarray(np.sum(parts, 0), np.float32)

    def over_characters(self, length: int, edges: Iterable[tuple[int, int]], shares: NDArray[Any]) -> atc.Weights:
        """Spread `shares[tokens, 1 or heads]` over the characters between each token's `edges`, for `explain`."""
        weights = np.zeros((len(self.heads), length), np.float32)
        for (start, end), share in zip(edges, shares, strict=True):
            weights[:, max(0, start) : max(0, end)] += share[:, None] / max(1, end - start)
        return weights

    def _files(self, folder: Path) -> list[Path]:
        return [folder / f"weights{number or ''}.safetensors" for number in range(len(self.shares))]

    def save(self, folder: Path) -> None:
        from safetensors.torch import save

        super().save(folder)
        for file, weights in zip(self._files(folder), self._weights, strict=True):
            file.write_bytes(save(weights))

    def load(self, folder: Path) -> None:
        from safetensors.torch import load

        super().load(folder)
        self._weights, self._sessions = [load(file.read_bytes()) for file in self._files(folder)], None
