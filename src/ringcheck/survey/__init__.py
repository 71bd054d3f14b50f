"""Asks many hosts at once how they are set up, and compares them, for `doctor` and `nodes`."""
