"""What ringcheck remembers between runs."""
