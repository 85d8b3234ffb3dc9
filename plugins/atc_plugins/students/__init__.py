"""Small models for `atc export --distill`, which learn from probabilities."""
