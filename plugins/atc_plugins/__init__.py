"""The built-in models. They use only the public names of `atc`, and import torch only to compute."""
