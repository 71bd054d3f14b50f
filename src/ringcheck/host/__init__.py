"""What this machine has: GPUs, limits, launchers and tools."""
