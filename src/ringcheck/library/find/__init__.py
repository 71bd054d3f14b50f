"""Finds libraries, and tells what they are and what they link to."""
