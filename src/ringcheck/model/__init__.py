"""Frozen types, events and the verdict rules."""
