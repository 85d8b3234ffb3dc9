"""Showing runs: progress, leaderboards, details and the HTML report."""
