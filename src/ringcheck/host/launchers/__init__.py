"""The MPI launchers and the Slurm that are installed here."""
