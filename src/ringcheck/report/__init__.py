"""Renders the record for people and for CI."""
