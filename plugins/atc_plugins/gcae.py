from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.text.context import block_count
from atc_plugins.words.aspects import AspectModel, AspectParams
from atc_plugins.words.model import Band

if TYPE_CHECKING:
    from atc_plugins.neural.loop import Session
    from atc_plugins.words.network import Reader, WordVectors


class GCAEParams(AspectParams):
    lstm: bool = atc.fixed(True, about="Read the words with a one-way LSTM first.")
    hidden: int = atc.fixed(128, ge=2, le=2048, about="Units of that LSTM.")
    filters: int = atc.fixed(96, ge=2, le=2048, about="Filters of each of the two convolutions.")
    kernel: int = atc.fixed(3, ge=1, le=9, about="Words that a filter spans.")


class GCAE(AspectModel):
    """Convolutions whose gates open for one aspect, given by its keywords or by the target term."""

    name = "gcae"
    explains_by = "what its gates let through for the class"
    Params = GCAEParams
    params: GCAEParams

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.gated import GatedReader

        return GatedReader(words, self.params, terms=bool(texts.corpus.target))

    def word_weights(self, session: "Session", text: atc.Texts, band: Band, classes: atc.Rows) -> NDArray[np.float32]:
        """Each filter's maximum times its gradient on the class's log-odds; the maxima alone vary little by aspect."""
        import torch

        scales = torch.ones(band["ids"].shape, device=session.device, requires_grad=True)
        # The text fills the first block of its window, and no neighbour is read.
        alone = np.eye(block_count(text.window), 1, dtype=np.float32)[:, None]
        session.network.eval()
        with torch.enable_grad():
            [logits], gradients = session.forward(([band | {"scales": scales}], alone, self.extras(text))), []
            for block, label in zip(self.heads.blocks, classes.tolist(), strict=True):
                own = logits[block]
                odds = own[label] - torch.cat([own[:label], own[label + 1 :]]).logsumexp(0)
                gradients.append(torch.autograd.grad(odds, scales, retain_graph=True)[0][0])
        return torch.stack(gradients, 1).cpu().numpy()


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [GCAE]
