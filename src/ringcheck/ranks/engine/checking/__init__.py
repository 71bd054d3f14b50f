"""Runs the programs of `check` inside a process of the engine."""
