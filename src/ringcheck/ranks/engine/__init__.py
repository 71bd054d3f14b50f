"""The built-in benchmark engine: calls a collective library, times it and checks its values."""
