"""Shuffle the sentences or the words of a batch's texts."""

import numpy as np
from numpy.typing import NDArray

import atc


def shuffled(
    texts: atc.Rows, ends: NDArray[np.bool_], random: np.random.Generator, sentences: float, words: float
) -> atc.Rows:
    """A new order for tokens, in which each text keeps its own places.

    `texts` numbers each token's text, in ascending order, and `ends` marks the last token of a sentence. `sentences`
    and `words` are the shares of texts whose sentences, and whose words within each sentence, are shuffled.
    """
    if not len(texts):
        return texts
    sentence = np.concatenate([[0], (ends[:-1] | (texts[:-1] != texts[1:])).cumsum()])
    by_sentence, by_word = (random.random(texts[-1] + 1)[texts] < share for share in (sentences, words))
    sentence_keys = np.where(by_sentence, random.permutation(sentence[-1] + 1)[sentence], sentence)
    return np.lexsort((np.where(by_word, random.random(len(texts)) + ends, 0), sentence_keys, texts))
