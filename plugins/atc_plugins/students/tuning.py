"""Fine-tune an encoder on probabilities, and read the result as a checkpoint and a linear head."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import atc
from atc_plugins.encoders.architectures import Architecture
from atc_plugins.encoders.bert import BertSlice
from atc_plugins.encoders.features import Pretraining
from atc_plugins.encoders.weights import Weights
from atc_plugins.finetune import Finetune
from atc_plugins.neural.loop import Session


def tuned(
    model: Finetune, names: Architecture, texts: atc.Texts, targets: atc.Probabilities
) -> tuple[dict[str, Tensor], dict[str, NDArray[np.float32]]]:
    """The encoder's tensors under a checkpoint's names, and the head's."""
    params, source = model.params, model.params.source

    def loss(positions: atc.Rows) -> Tensor:
        logits = session.forward(model.inputs(texts[positions])).float()
        logs = torch.cat([logits[:, block].log_softmax(1) for block in model.heads.blocks], 1)
        return -(logs * torch.as_tensor(targets[positions], device=logs.device)).sum() / len(model.heads)

    torch.manual_seed(model.seed)
    network: Any = model.network(texts)
    session = Session(network, model.seed, model.device, mixed_precision=model.mixed_precision)
    session.train(
        params, lambda shuffle: model.batches(texts, shuffle), loss, None, lambda name: model.rate_scale(network, name)
    )
    weights = Weights(source.checkpoint)
    whole = BertSlice(source.checkpoint, names, 0, params.span[1], weights)
    if source.pretrain_epochs:
        pretrained = texts.fitted(Pretraining(encoder=source))["weights"]
        whole.load_state_dict({name: torch.as_tensor(array) for name, array in pretrained.items()}, strict=False)
    whole.load_state_dict(network.encoder.state_dict(), strict=False)
    compact = torch.bfloat16 if model.mixed_precision else torch.float32
    tensors = {name: tensor.to(compact) if tensor.ndim > 1 else tensor for name, tensor in weights.in_use.items()}
    return tensors, {name: tensor.cpu().numpy() for name, tensor in network.head.state_dict().items()}
