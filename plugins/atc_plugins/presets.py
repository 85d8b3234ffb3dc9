"""The champion's two encoders under their own names."""

import atc
from atc_plugins.probe import Probe, ProbeParams


class Nezha(Probe):
    """A probe on NEZHA, for Chinese. To tune it, use `finetune` with `encoder: nezha`."""

    name = "nezha"

    class Params(ProbeParams):
        encoder: atc.File | None = atc.fixed("nezha", about="A NEZHA preset, Hugging Face name or folder.")


class Roberta(Probe):
    """A probe on RoBERTa: hfl's for Chinese, the original for English."""

    name = "roberta"

    class Params(ProbeParams):
        encoder: atc.File | None = atc.fixed("roberta", about="A RoBERTa preset, Hugging Face name or folder.")


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Nezha, Roberta]
