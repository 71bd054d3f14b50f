"""The options and the plan of `ringcheck test`."""
