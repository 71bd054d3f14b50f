"""`--bin-dir`: launches the user's nccl-tests or rccl-tests binaries, and judges their tables."""
