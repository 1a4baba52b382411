"""Whole jobs: `feedline train`, `predict` and `demo`. Only the command line imports them."""
