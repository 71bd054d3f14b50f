"""Cuts the tests into batches, runs each batch in a process, and records the results."""
