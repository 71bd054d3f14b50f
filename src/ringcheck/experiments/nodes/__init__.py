"""`ringcheck nodes`: finds bad hosts and links."""
