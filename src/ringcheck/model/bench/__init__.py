"""Collectives, their measurements, and comparisons of those."""
