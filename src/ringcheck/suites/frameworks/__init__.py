"""An adapter for each test framework. To add one, write its file and give it a row in `table`."""
