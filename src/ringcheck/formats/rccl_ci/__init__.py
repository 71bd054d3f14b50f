"""Translates the files that drive RCCL's CI into the suites of a profile."""

from collections.abc import Container


def is_test_runner(document: Container[str]) -> bool:
    return "test_configurations" in document or "test_suites" in document


def is_categories(document: Container[str]) -> bool:
    return "test_categories" in document
