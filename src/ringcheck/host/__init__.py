"""What this machine has: GPUs, CPUs, libraries and launchers."""
