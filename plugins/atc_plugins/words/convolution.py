"""Convolutions and maxima along the steps of `[turns, steps, size]`."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _image(states: Tensor) -> Tensor:
    """One pixel high, with the channels last: torch's fastest kernels take that without a copy."""
    return states.unsqueeze(1).permute(0, 3, 1, 2)


def _steps(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


class Convolution(nn.Linear):
    """A linear map of each step's neighbours. Padding must be zero, as it is beyond both ends."""

    def __init__(self, size: int, filters: int, width: int) -> None:
        super().__init__(size * width, filters)
        self._width = width

    def forward(self, input: Tensor) -> Tensor:
        filters = _image(self.weight.unflatten(1, (self._width, -1)))
        output = _steps(functional.conv2d(_image(input), filters, self.bias, padding=(0, self._width // 2)))
        return output if self._width % 2 else output[:, 1:]


def local_maxima(states: Tensor, mask: Tensor, width: int, stride: int, padding: int = 0) -> Tensor:
    """The maximum over the real steps of each window."""
    barred = states + torch.where(mask, 0, -1e4)[..., None].to(states.dtype)
    return _steps(functional.max_pool2d(_image(barred), (1, width), (1, stride), (0, padding)))


def maxima(states: Tensor, mask: Tensor) -> Tensor:
    """`[turns, 1, size]`."""
    return local_maxima(states, mask, mask.shape[1], 1)
