"""Pretrained encoders: finding them, packing text for them, and caching what they compute."""
