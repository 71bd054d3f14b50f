"""Plans collective benchmarks and judges what comes back."""
