"""`ringcheck tune`: finds the best settings for each size."""
