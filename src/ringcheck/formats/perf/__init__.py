"""Readers for the output of nccl-tests, rccl-tests and the OSU micro-benchmarks."""
