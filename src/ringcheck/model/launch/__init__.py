"""Commands, their environment, and the machines and ranks that they run on."""
