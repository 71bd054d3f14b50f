"""Frozen types without any I/O. Each folder holds those of the package that it is named after."""
