"""Starts one rank with the library under test, and writes down what its calls were bound to."""
