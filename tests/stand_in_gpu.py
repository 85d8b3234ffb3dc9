"""Run the torch models on a device that computes on the CPU, but refuses what CUDA or MPS would.

Registering a device changes torch for good, so this is a program of its own.
"""

import sys
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import tiny
import torch
from corpora import reviews, texts_of
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

import atc
from atc.plugin.discovery import discover
from atc.plugin.store import FeatureStore
from atc_plugins.neural import device

aten = torch.ops.aten
_COPIES = (aten.copy_.default, aten._to_copy.default)
_INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


class Backend(_DummyBackendModule):
    """It has random numbers of its own, as a GPU has."""

    _initialized = True
    state = torch.get_rng_state()

    def manual_seed_all(self, seed):
        self.state = torch.Generator().manual_seed(seed).get_state()

    def get_rng_state(self, device=None):
        return self.state

    def set_rng_state(self, state, device=None):
        self.state = state

    def device(self, index):
        return nullcontext()

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    @contextmanager
    def drawing(self):
        with torch.random.fork_rng([]):
            torch.set_rng_state(self.state)
            yield
            self.state = torch.get_rng_state()


BACKEND = Backend()
_setup_privateuseone_for_python_backend("standin", BACKEND)
DEVICE = torch.device("standin", 0)
_busy = threading.RLock()


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        assert held.dtype != torch.float64, "MPS has no float64"
        self = cls._make_wrapper_subclass(cls, held.shape, held.stride(), dtype=held.dtype, device=DEVICE)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return compute(operator, *args, **kwargs or {})


def compute(operator, *args, **kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    checked = [] if operator in _COPIES else tensors[:1] if operator in _INDEXING else tensors
    assert all(isinstance(one, Remote) or not one.ndim for one in checked), f"{operator} mixes devices"
    assert operator != getattr(aten.random_, "from") or args[2] is not None, "MPS cannot draw all 64 bits"
    assert operator != aten.embedding.default or args[0].numel(), "MPS fails on empty operands"
    inner, named = tree_map_only(Remote, lambda one: one.held, (args, kwargs))
    assert _busy.acquire(blocking=False), "MPS crashes under two threads"
    try:
        with BACKEND.drawing() if torch.Tag.nondeterministic_seeded in operator.tags else nullcontext():
            result = operator(*inner, **named | ({"device": "cpu"} if "device" in named else {}))
    finally:
        _busy.release()
    given = {id(getattr(one, "held", one)): one for one in tensors if operator._schema.is_mutable}
    if kwargs.get("device") == torch.device("cpu"):
        return result
    return tree_map_only(torch.Tensor, lambda one: given[id(one)] if given else Remote(one), result)


def install():
    """Modules that import `find_device` must be loaded after this. The operators last as long as the result."""
    library = torch.library.Library("aten", "IMPL")
    for operator in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default, aten.eye.default):
        library.impl(operator, lambda *args, _own=operator, **kwargs: compute(_own, *args, **kwargs), "PrivateUse1")
    library.impl("_copy_from", lambda source, target, *_: compute(aten.copy_.default, target, source), "PrivateUse1")
    for operator in (aten.lstm.input, aten.gru.input):
        library.impl(operator, decomposition_table[operator], "AutogradPrivateUse1")
    # A subclass cannot make views in inference mode, and this device has no allocator.
    torch.inference_mode, torch.accelerator.empty_cache = torch.no_grad, lambda: None
    device.find_device = lambda requested: torch.device("cpu") if requested == "cpu" else DEVICE
    from atc_plugins.encoders.engine import BATCH_TOKENS

    BATCH_TOKENS[DEVICE.type] = 32
    return library


def cases(encoder):
    words = {"embedding": 4, "hidden": 4, "layers": 1, "batch_size": 4}
    options = {"denoise": True, "drop_words": 0.1, "adversarial": 0.1, "tied_heads": True, "bayes": True}
    elmo = {"elmo": "mix", "elmo_size": 4, "elmo_epochs": 1, "vector_epochs": 1, "embedding": 0, "attention_heads": 2}
    aspects = words | {"keywords": {"house": ["house"], "road": ["road"]}, "characters": 2, "min_count": 1}
    tuned = {"encoder": encoder, "max_tokens": 16}
    return [
        ("bisru", words | options | {"rest_token": True, "correlation": True, "states": encoder, "states_size": 2}),
        *((name, words) for name in ("gru", "dpcnn", "bilinear_cnn")),
        ("attention_bilstm", words | {"characters": 1}),
        *((name, aspects) for name in ("gcae", "syntax_attention")),
        ("transformer", words | elmo),
        ("sequence", {"encoder": encoder, "hidden": 4}),
        ("finetune", tuned | {"pooling": "attention", "layers": 1, "pretrain_epochs": 1}),
    ]


def check_models(folder, encoder):
    corpus, heads, labels = reviews(4)
    store = FeatureStore(folder / "features", folder / "cache", corpus.digest, corpus, threads=2)
    texts = store.texts(corpus, atc.Window())
    for name, params in cases(encoder):
        kind = discover().model(name)
        model = kind(kind.Params(**params, epochs=1, validations=2), heads)
        model.fit(texts[:3], labels[:3], atc.Dev(texts[3:], labels[3:]))
        model.explain(texts[:1], labels[:1])
        on_cpu = kind(model.params, heads, device="cpu")
        vars(on_cpu).update(vars(model) | {"device": "cpu", "mixed_precision": False})
        assert np.allclose(model.predict(texts), on_cpu.predict(texts), atol=1e-4), name


def check_recomputing(folder, encoder):
    """A long text's groups are computed again for the gradient, and must then drop the same values."""
    from atc_plugins.encoders import classifier, pooling
    from atc_plugins.finetune import Finetune

    heads = reviews(1)[1]
    texts, weights, pooling.MOST_TOKENS = texts_of(atc.Corpus(["the old road " * 8]), folder), [], 16
    for run in (classifier.checkpoint, lambda function, *args, **_: function(*args)):
        classifier.checkpoint = run
        params = Finetune.Params(encoder=encoder, max_tokens=16, layers=1, epochs=1, precision="fp32")
        (model := Finetune(params, heads)).fit(texts, np.ones((1, len(heads)), int), None)
        weights.append(torch.cat([tensor.flatten() for tensor in model._weights[0].values()]))
    assert torch.allclose(*weights, atol=1e-6)


if __name__ == "__main__":
    operators, scratch = install(), Path(sys.argv[1])
    for check in (check_models, check_recomputing):
        check(scratch, str(tiny.write_nezha(scratch / "encoder")))
