"""A run or a bundle behind HTTP. Needs the extra `serve`."""
