"""`ringcheck doctor`: what this machine has, and what each job lacks."""
