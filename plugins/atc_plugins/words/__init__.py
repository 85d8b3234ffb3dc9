"""Networks that read a text word by word: what stands for a word, and the readers on top."""
