#!/bin/bash
# Benchmarks a build on two nodes:  sbatch --wait bench.sbatch /shared/nccl/build
# With --wait, sbatch exits with ringcheck's status. Where compute nodes have no network, send the
# result from the login node afterwards:  ringcheck publish ringcheck-runs/slurm-JOB_ID
#SBATCH --job-name=ringcheck
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=30
# A signal two minutes before the limit leaves time to stop the ranks and write the reports.
#SBATCH --signal=B:TERM@120
set -eu

# `exec`, because that signal goes only to this script's process.
exec ringcheck bench all_reduce all_gather reduce_scatter \
    --library "${1:?name the library or its build tree}" \
    --ranks "$SLURM_NTASKS" \
    --out "ringcheck-runs/slurm-$SLURM_JOB_ID"
