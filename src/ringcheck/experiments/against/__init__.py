"""`ringcheck bench --against`: compares two libraries, launched in turns."""
