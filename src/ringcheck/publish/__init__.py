"""Sends a finished run to people and to other systems."""
