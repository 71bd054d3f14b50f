"""Runs jobs on CPU and GPU slots and writes the record."""
