"""`ringcheck experiment`: runs variants of one benchmark side by side."""
