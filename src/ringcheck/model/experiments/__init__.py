"""Experiment files: variants, and what is expected of them."""
