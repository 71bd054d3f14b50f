"""The work that is run on each build: a `bench`, a `check` or a `test`."""
