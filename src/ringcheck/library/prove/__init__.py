"""Judges whether the named library served the calls."""
