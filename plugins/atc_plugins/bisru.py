from typing import TYPE_CHECKING, Literal

import atc
from atc_plugins.words.model import AttendingModel
from atc_plugins.words.params import WordParams

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class BiSRUParams(WordParams):
    hidden: int = atc.fixed(48, ge=2, le=2048, about="Units a direction.")
    layers: int = atc.fixed(2, ge=1, le=12, about="Recurrent layers.")
    queries: int = atc.fixed(1, ge=1, le=16, about="Attention heads for each aspect, concatenated.")
    attention_layer: int = atc.fixed(0, ge=0, le=256, about="Units of a non-linear layer before each aspect's queries.")
    top_positions: int | None = atc.fixed(None, ge=1, about="Hard attention: keep only this many positions.")
    mixing: Literal["last", "learned", "each"] = atc.fixed(
        "last", about="Attend to the last layer, to a learned mix of all, or to each and concatenate."
    )
    rest_token: bool = atc.fixed(False, about='End each text with a "not mentioned" token for attention to rest on.')
    correlation: bool = atc.fixed(False, about="Self-attention across the aspects' vectors.")


class BiSRU(AttendingModel):
    """Bidirectional SRU layers shared by all heads, with attention for each head."""

    name = "bisru"
    Params = BiSRUParams
    params: BiSRUParams

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.attention import BiSRUReader

        return BiSRUReader(words.size, len(self.heads), self.params)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [BiSRU]
