"""Compares the ranks of a job, to find its cause of failure and who is at fault."""
