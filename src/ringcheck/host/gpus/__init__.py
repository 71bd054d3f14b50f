"""The GPUs that work may use, according to each vendor's tools."""
