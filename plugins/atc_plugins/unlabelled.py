"""Read a file of further text to pretrain on."""

from pathlib import Path

import atc


def read_lines(file: str, corpus: atc.Corpus) -> list[str]:
    """Its texts, one a line, cleaned as those of the corpus were."""
    try:
        lines = Path(file).read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise atc.AtcError(f"{Path(file).name} is not UTF-8. The recipe's data.unlabelled takes any table") from None
    return [*filter(None, map(corpus.tidy, lines))]
