"""Label-free features of text: tokens, n-grams, dialogue structure."""
