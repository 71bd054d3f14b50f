"""The record of a run, and the result and verdict that follow from it."""
