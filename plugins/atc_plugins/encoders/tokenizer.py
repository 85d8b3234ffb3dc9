"""An encoder's tokenizer, and where it puts its special tokens."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import atc
from atc_plugins.encoders.hub import Checkpoint

_BATCH = 2048


class Tokenizer:
    """A pair of texts is laid out as `head first middle second tail`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._backend = backend = _backend(checkpoint)
        backend.no_padding()
        backend.no_truncation()
        known, rows = backend.get_vocab_size(), checkpoint.count("tokens", "vocab_size")
        if not rows / 2 <= known <= rows:
            raise atc.AtcError(f"the encoder's tokenizer has {known:,} tokens, which does not fit its {rows:,} vectors")
        sample = backend.encode("a", "a")
        first, second = ([n for n, part in enumerate(sample.sequence_ids) if part == side] for side in (0, 1))
        self.head: list[int] = sample.ids[: first[0]]
        self.tail: list[int] = sample.ids[second[-1] + 1 :] or self.encode(["\n"])[0]
        self.middle: list[int] = sample.ids[first[-1] + 1 : second[0]] or self.tail
        self.second_type: int = sample.type_ids[second[0]]
        # MPNet's vocabulary has both, and it was trained with the first.
        self.mask: int | None = next((n for n in map(backend.token_to_id, ("<mask>", "[MASK]")) if n is not None), None)
        # A text that spells out a special token stays text.
        backend.encode_special_tokens = True

    def encode(self, strings: Sequence[str]) -> list[list[int]]:
        batches = (strings[start : start + _BATCH] for start in range(0, len(strings), _BATCH))
        return [
            one.ids for batch in batches for one in self._backend.encode_batch_fast(batch, add_special_tokens=False)
        ]

    def offsets(self, strings: Sequence[str]) -> list[list[tuple[int, int]]]:
        """The characters of each token."""
        batches = (strings[start : start + _BATCH] for start in range(0, len(strings), _BATCH))
        return [one.offsets for batch in batches for one in self._backend.encode_batch(batch, add_special_tokens=False)]

    def to_json(self) -> str:
        """A `tokenizer.json`, which loads without transformers."""
        return str(self._backend.to_str())

    def sentence_ends(self, marks: Sequence[str]) -> list[int]:
        return [ids[-1] for ids in self.encode([*marks, *(f"a{mark}" for mark in marks)]) if ids]


@lru_cache(maxsize=3)
def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    return Tokenizer(checkpoint)


def _backend(checkpoint: Checkpoint) -> Any:
    folder = checkpoint.folder
    if (folder / "tokenizer.json").is_file():
        import tokenizers

        try:
            return tokenizers.Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        except ValueError:
            raise atc.AtcError("the encoder's tokenizer.json is damaged") from None
    import transformers

    # Chinese ALBERT, BART and NEZHA use BERT's vocabulary, whatever their model type says.
    kind: Any = transformers.BertTokenizer if (folder / "vocab.txt").is_file() else transformers.AutoTokenizer
    return kind.from_pretrained(folder, local_files_only=True, trust_remote_code=False).backend_tokenizer
