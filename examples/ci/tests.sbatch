#!/bin/bash
# Runs the profile `quick` in four shards:  sbatch --wait tests.sbatch build
# Then merge them, which fails if one is missing:  ringcheck report ringcheck-runs/slurm-JOB_ID
#SBATCH --job-name=ringcheck
#SBATCH --array=1-4
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=2
#SBATCH --time=60
#SBATCH --signal=B:TERM@120
set -eu

exec ringcheck test quick "${1:-build}" \
    --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
    --out "ringcheck-runs/slurm-$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID"
