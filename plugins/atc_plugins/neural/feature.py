"""The base of shared features that torch computes."""

import atc


class TorchFeature(atc.Feature):
    def choose_device(self, requested: str) -> str:
        from atc_plugins.neural.device import find_device

        return find_device(requested).type
