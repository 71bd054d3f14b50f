"""The library under test: find it, make the work use it, and prove that the work did."""
