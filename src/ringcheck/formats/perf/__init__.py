"""Readers for the output of nccl-tests, rccl-tests, OSU, IMB, NVSHMEM and rocSHMEM."""
