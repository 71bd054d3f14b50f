"""Follows one test process while it runs: its tests, its output and its time limits."""
