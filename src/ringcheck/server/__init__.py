"""The results server: an API and pages over the history."""
