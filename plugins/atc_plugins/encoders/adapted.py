"""Any other encoder, run by transformers. Hooks feed it cached states and stop it at the last layer wanted."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import atc
from atc_plugins.encoders.hub import Checkpoint
from atc_plugins.encoders.network import Slice
from atc_plugins.encoders.trimming import is_read
from atc_plugins.encoders.weights import reading_weights


class _Done(Exception):
    """The last layer of the slice has run."""


class AdaptedSlice(Slice):
    """Layer 1 always runs, since some models compute position terms there; skipped layers repeat its output."""

    def __init__(self, checkpoint: Checkpoint, start: int, stop: int) -> None:
        super().__init__(start, stop)
        self.model = model = _load(checkpoint, stop)
        self.tokens = model.get_input_embeddings()
        self._takes_types = checkpoint.setting("type_vocab_size", default=0) > 1
        self._time_major = checkpoint.setting("model_type") == "xlnet"
        self._call = threading.local()
        lists = [m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == checkpoint.depth]
        if not lists:
            raise atc.AtcError(f"atc cannot find the layers of a {checkpoint.setting('model_type')} model")
        layers = list(lists[0])
        self.layers = nn.ModuleDict({str(number + 1): layers[number] for number in range(start, stop)})
        for number, layer in enumerate(layers, 1):
            layer.register_forward_pre_hook(partial(self._enter, number), with_kwargs=True)
            layer.register_forward_hook(partial(self._leave, number))
        self.eval()
        self._skip_lower(layers[1:start])
        self._skip(layers[max(stop, 1) :])
        if start:
            model.requires_grad_(False)
            self.layers.requires_grad_(True)

    def _skip(self, layers: Sequence[nn.Module]) -> None:
        for layer in layers:
            layer.forward = lambda *_, **__: self._call.first_output
            layer._modules.clear()

    def _skip_lower(self, layers: Sequence[nn.Module]) -> None:
        """Skip the layers below the slice, and make sure that it still gives what a whole pass gives."""
        if not 0 < self.start < self.stop:
            return
        ids = torch.arange(5, 13)[None]
        inputs = (ids, torch.zeros_like(ids), torch.ones(1, 1, 8, dtype=torch.bool))
        with torch.no_grad():
            lower, whole = self(*inputs, None, [self.start, self.stop])
            self._skip(layers)
            [restarted] = self(*inputs, lower, [self.stop])
        if not torch.allclose(whole, restarted, rtol=1e-3, atol=1e-3):
            raise atc.AtcError("this architecture cannot start from cached states; fine-tune it with layers: all")

    def _oriented(self, states: Tensor) -> Tensor:
        return states.transpose(0, 1) if self._time_major else states

    def _enter(self, number: int, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if number != self.start + 1:
            return None
        given = args[0] if args else kwargs["hidden_states"]
        states = self.perturbation(
            given if self._call.states is None else self._oriented(self._call.states).to(given.dtype)
        )
        return ((states, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": states})

    def _leave(self, number: int, _: nn.Module, __: Any, output: Any) -> Any:
        states = self.as_cached(number, output if isinstance(output, Tensor) else output[0])
        output = states if isinstance(output, Tensor) else (states, *output[1:])
        if number == 1:
            self._call.first_output = output
        self._call.found.setdefault(number, self._oriented(states))
        if number >= self.stop:
            raise _Done
        return output

    def forward(
        self, ids: Tensor, types: Tensor, visible: Tensor, states: Tensor | None, taps: Sequence[int]
    ) -> list[Tensor]:
        call = self._call
        call.states, call.found = states, {} if states is None else {self.start: states}
        with suppress(_Done):
            self.model(
                input_ids=ids,
                attention_mask=visible[:, 0].long(),
                **({"token_type_ids": types} if self._takes_types else {}),
            )
        found, call.found, call.states, call.first_output = call.found, None, None, None
        return [found[tap] for tap in taps]


@reading_weights()
def _load(checkpoint: Checkpoint, stop: int) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    settings: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False, "dtype": torch.float32}
    model, report = transformers.AutoModel.from_pretrained(checkpoint.folder, output_loading_info=True, **settings)
    if absent := sorted(name for name in report["missing_keys"] if "decoder" not in name and is_read(name, stop)):
        raise atc.AtcError(f'the encoder\'s weights lack "{absent[0]}", so they do not match its config.json')
    model.config.use_cache = False
    return model.get_encoder() if model.config.is_encoder_decoder else model
