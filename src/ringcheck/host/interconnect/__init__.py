"""What traffic between GPUs and between hosts depends on, beside the library."""
