"""Test suites whose every test runs on several ranks at once, or on other hosts."""
