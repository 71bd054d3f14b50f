"""The built-in engine: starts its ranks, leads them row by row, and judges their replies."""
