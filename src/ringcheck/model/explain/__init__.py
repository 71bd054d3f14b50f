"""What other programs' logs and files show."""
