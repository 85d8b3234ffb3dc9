from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import atc
from atc_plugins.text.context import window_blocks
from atc_plugins.text.tokens import Places
from atc_plugins.words.aspects import AspectModel, AspectParams

if TYPE_CHECKING:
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

    def explain(self, texts: atc.Texts, classes: atc.Labels) -> Sequence[atc.Weights]:
        """Each filter's maximum times its gradient on the class's log-odds; the maxima alone vary little by aspect."""
        import torch

        places, explained = texts.feature(Places(unit=self.params.unit)), []
        with self.sessions(texts) as [(session, _), *_], torch.enable_grad():
            session.network.eval()
            for position, chosen in enumerate(classes.tolist()):
                one = texts[[position]]
                (tokens, real), (seen, blocks) = self._tokens(one, one.rows), window_blocks(one)
                scales = torch.ones(tokens.shape, device=session.device, requires_grad=True)
                band = self.band(one, one.rows, tokens, real) | {"scales": scales}
                alone = np.stack([block.toarray()[:, seen == one.rows[0]] for block in blocks])
                [logits], gradients = session.forward(([band], alone, self.extras(one))), []
                for block, label in zip(self.heads.blocks, chosen, strict=True):
                    own = logits[block]
                    odds = own[label] - torch.cat([own[:label], own[label + 1 :]]).logsumexp(0)
                    gradients.append(torch.autograd.grad(odds, scales, retain_graph=True)[0][0])
                edges = zip(places["start"][tokens[0]], places["end"][tokens[0]], strict=True)
                explained.append(self.over_characters(len(one.text[0]), edges, torch.stack(gradients, 1).cpu().numpy()))
        return explained


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [GCAE]
