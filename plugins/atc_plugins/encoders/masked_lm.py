"""Further masked-language-model training on in-domain text."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import atc
from atc_plugins.encoders.engine import build_slice
from atc_plugins.encoders.hub import Checkpoint
from atc_plugins.encoders.packing import Packs, lay_out
from atc_plugins.encoders.pooling import MOST_TOKENS
from atc_plugins.encoders.source import Encoder
from atc_plugins.encoders.tokenizer import load_tokenizer
from atc_plugins.encoders.weights import Weights
from atc_plugins.neural.device import release
from atc_plugins.neural.loop import Session, trained_tensors
from atc_plugins.neural.model import NeuralParams
from atc_plugins.unlabelled import read_lines

_BATCH_TOKENS = 2048
_MASKED_SHARE = 0.15
_LEARNING_RATE = 5e-5
# The dense layer, its norm and the output bias of each family's published head.
_HEADS = (
    ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),
    ("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"),
    ("predictions.dense", "predictions.LayerNorm", "predictions.bias"),
    ("vocab_transform", "vocab_layer_norm", "vocab_projector.bias"),
)


class _MaskedLM(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.encoder = build_slice(checkpoint, 0, checkpoint.depth, {})
        weights, (vocabulary, size) = Weights(checkpoint), self.encoder.tokens.weight.shape
        names = next((names for names in _HEADS if names[2] in weights), None)
        self.fresh = names is None
        dense = weights.linear(names[0]) if names else nn.Linear(checkpoint.size, size)
        self.head = nn.Sequential(dense, nn.GELU(), weights.norm(names[1], 1e-12) if names else nn.LayerNorm(size))
        self.head_bias = nn.Parameter(weights[names[2]].clone() if names else torch.zeros(vocabulary))

    def forward(self, ids: Tensor, types: Tensor, visible: Tensor, chosen: Tensor) -> Tensor:
        [states] = self.encoder(ids, types, visible, None, [self.encoder.stop])
        # Only the masked positions pay for the vocabulary.
        return functional.linear(self.head(states[chosen]), self.encoder.tokens.weight, self.head_bias)


def pretrain(encoder: Encoder, corpus: atc.Corpus, device: str) -> dict[str, Any]:
    """The trained weights in fp16, and each batch's loss."""
    tokenizer = load_tokenizer(encoder.checkpoint)
    if tokenizer.mask is None:
        raise atc.AtcError("pretrain_epochs needs an encoder with a mask token")
    corpora = [corpus, *(atc.Corpus(lines) for file in encoder.further_text if (lines := read_lines(file, corpus)))]
    layouts = [Packs(**lay_out(one, encoder)) for one in corpora]
    offsets = np.cumsum([0, *map(len, corpora)])
    special = [*tokenizer.head, *tokenizer.middle, *tokenizer.tail]
    random, mask = np.random.default_rng(0), np.array(tokenizer.mask)
    losses: list[float] = []

    def batches(shuffle: np.random.Generator) -> list[atc.Rows]:
        every = [
            batch + offset
            for packs, offset in zip(layouts, offsets, strict=False)
            for batch in packs.batches(np.arange(len(packs.first_pack)), _BATCH_TOKENS, shuffle)
        ]
        return [every[number] for number in shuffle.permutation(len(every))]

    def loss(rows: atc.Rows) -> Tensor:
        part = np.searchsorted(offsets, rows[0], "right") - 1
        packs = layouts[part]
        # Of a very long text, each epoch reads other chunks.
        batch = random.permutation(packs.owned_by(rows - offsets[part]))
        places, real = packs.padded(batch[: MOST_TOKENS // np.diff(packs.starts)[batch].max()])
        ids, types, visible = packs.inputs(places, real)
        chosen = real & ~np.isin(ids, special) & (random.random(ids.shape) < _MASKED_SHARE)
        # BERT's mix: most become the mask token, a tenth another token, and a tenth stay.
        fate = random.random(ids.shape)
        noisy = np.select(
            [chosen & (fate < 0.8), chosen & (fate < 0.9)], [mask, random.choice(packs.ids, ids.shape)], ids
        )
        logits = session.forward((noisy, types, visible, chosen)).float()
        total = functional.cross_entropy(logits, torch.as_tensor(ids[chosen], device=logits.device), reduction="sum")
        mean: Tensor = total / max(1, chosen.sum())
        losses.append(mean.item())
        return mean * len(rows)

    params = NeuralParams(learning_rate=_LEARNING_RATE, epochs=encoder.pretrain_epochs)
    torch.manual_seed(0)
    session = Session(_MaskedLM(encoder.checkpoint), 0, device, mixed_precision=encoder.precision == "auto")
    head_scale = 20 if session.network.fresh else 1
    session.train(params, batches, loss, rate_scale=lambda name: head_scale if name.startswith("head") else 1)
    trained = trained_tensors(session.network.cpu().get_submodule("encoder"))
    release(session.device)
    return {"weights": {name: tensor.half().numpy() for name, tensor in trained.items()}, "losses": losses}
