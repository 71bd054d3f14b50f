"""Searches a library for faults: generates programs, runs them, and shrinks those that fail."""
