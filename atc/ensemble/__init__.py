"""Metrics, thresholds and the stack."""
