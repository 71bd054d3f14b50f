"""The plan of `ringcheck torch`: PyTorch's c10d tests, or our own, through the test engine."""
