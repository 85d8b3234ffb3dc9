"""The contract between atc and a model plugin."""
