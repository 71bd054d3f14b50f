"""The gate of `--baseline`: which earlier runs judge a new one, and by what rules."""
