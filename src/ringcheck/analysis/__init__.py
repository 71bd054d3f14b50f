"""Conclusions from results: diagnosis and statistics."""
