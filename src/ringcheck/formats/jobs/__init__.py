"""Readers of what the ranks and launchers of a job say about themselves."""
