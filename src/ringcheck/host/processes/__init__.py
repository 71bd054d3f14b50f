"""Looks into running processes, to explain a hang."""
