"""Store scikit-learn's estimators with skops, which loads only the types that it is told to trust."""

import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _skops() -> Any:
    """Its import walks through all of scikit-learn, whose wrappers for other arrays would import torch and Dask."""
    wrappers = {f"sklearn.externals.array_api_compat.{name}" for name in ("cupy", "dask", "torch")} - {*sys.modules}
    # None makes an import fail, and the walk passes over such a package.
    sys.modules.update(dict.fromkeys(wrappers))  # type: ignore[arg-type]
    try:
        import skops.io
    finally:
        for name in wrappers:
            sys.modules.pop(name, None)
    return skops.io


def _estimator_types(path: Path) -> tuple[list[str], list[str]]:
    """The types in a skops file that skops does not trust by itself: those atc allows, and the rest."""
    names = _skops().get_untrusted_types(file=path)
    # Classes of scikit-learn and its score functions only: any other function could be called on load.
    allowed = [
        name
        for name in names
        if name.startswith("sklearn.feature_selection.")
        or (name.startswith(("sklearn.", "scipy.sparse.")) and name.rpartition(".")[2].lstrip("_")[0].isupper())
        or name == "numpy.dtype"
    ]
    allowed = [name for name in allowed if not name.startswith(("sklearn.utils.", "sklearn.externals."))]
    return allowed, sorted(set(names) - set(allowed))


def _vectorizers(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _vectorizers(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        if "vocabulary_" in vars(value):
            yield value
        yield from _vectorizers(list(vars(value).values()))


def save_estimator(estimator: Any, path: Path) -> list[str]:
    """Returns the types in it that could not be loaded.

    A vocabulary goes as one string: skops writes 600 bytes for each entry of a dict, for longer than the fit took.
    """
    vocabularies = [(one, one.vocabulary_) for one in _vectorizers(estimator)]
    try:
        for one, words in vocabularies:
            if isinstance(words, dict) and all(isinstance(word, str) for word in words):
                one.vocabulary_ = json.dumps(words, default=int)
        _skops().dump(estimator, path)
    finally:
        for one, words in vocabularies:
            one.vocabulary_ = words
    return _estimator_types(path)[1]


def load_estimator(path: Path) -> Any:
    estimator = _skops().load(path, trusted=_estimator_types(path)[0])
    for one in _vectorizers(estimator):
        if isinstance(one.vocabulary_, str):
            one.vocabulary_ = json.loads(one.vocabulary_)
    return estimator
