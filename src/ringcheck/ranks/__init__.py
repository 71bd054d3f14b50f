"""Programs that run inside a rank, never in ringcheck's own process."""
